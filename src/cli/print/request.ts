import type { InputView } from "../../analysis/types.ts";
import { asText, preview } from "../../analysis/values.ts";
import { bytes, plural } from "../../base/format.ts";
import { requestIn, responseIn, type StoredRequest, type StoredResponse } from "../../tape/request-events.ts";
import type { Screen } from "./screen.ts";

/** Of a longer body, `show` prints this much of the start, and as much of the end. */
const EDGE_LINES = 20;
const EDGE_CHARACTERS = 2000;
const INDENT = " ".repeat(8);

/** With `raw`, these print the headers too, and the whole body. */
export function* inputLines(screen: Screen, input: InputView | undefined, raw = false): Generator<string> {
  const request = input && requestIn(input);
  if (request) {
    yield screen.line([["Request ", "bold"], `${request.method} ${request.url}`]);
    yield* contentLines(screen, request, raw);
  } else if (input) {
    yield valueLine(screen, "Input   ", input);
  }
}

export function* outputLines(screen: Screen, output: InputView | undefined, raw = false): Generator<string> {
  if (!output) return;
  const response = responseIn(output);
  yield "";
  if (!response) return yield valueLine(screen, "Output  ", output);
  yield screen.line([
    ["Response ", "bold"],
    String(response.status ?? "none"),
    response.aborted === true && ["  The connection closed before it had ended.", "yellow"],
  ]);
  yield* contentLines(screen, response, raw);
}

function valueLine(screen: Screen, title: string, { kind, value }: InputView): string {
  return screen.line([[title, "bold"], [`${kind} `, "dim"], preview(asText(value))]);
}

function* contentLines(screen: Screen, { headers, body = {} }: StoredRequest | StoredResponse, raw: boolean) {
  if (raw) for (const [name, value] of headers) yield* screen.block([INDENT], [`${name}: ${value}`, "dim"]);
  if (body.text) yield* screen.block([INDENT], raw ? body.text : shortened(body.text));
  if (body.base64) {
    yield screen.line([
      INDENT,
      [`[${bytes(Buffer.byteLength(body.base64, "base64"))} that are no text]`, "dim"],
    ]);
  }
  if (body.cut) yield screen.line([INDENT, ["[The rest of the body was not recorded]", "yellow"]]);
}

function shortened(text: string): string {
  const lines = text.split(/\r?\n/).filter((line) => line !== "");
  const whole = lines.join("\n");
  const start = lines.slice(0, EDGE_LINES).join("\n").slice(0, EDGE_CHARACTERS);
  const end = lines.slice(-EDGE_LINES).join("\n").slice(-EDGE_CHARACTERS);
  const omitted = whole.length - start.length - end.length;
  return omitted > 1 ? `${start}\n[${plural(omitted, "more character")} with --raw]\n${end}` : whole;
}

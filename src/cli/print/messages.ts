import { asText } from "../../analysis/values.ts";
import type { Message, Part } from "../../tape/messages.ts";
import type { Colour } from "../terminal.ts";
import type { Screen, Span } from "./screen.ts";

const ROLE_COLOURS: Record<string, Colour> = {
  system: "yellow",
  user: "green",
  assistant: "magenta",
  tool: "cyan",
};
const SHORT_VALUE = 100;

export function* messageLines(screen: Screen, { role, parts }: Message, label: Span[]): Generator<string> {
  yield screen.line([...label, [role, ROLE_COLOURS[role] ?? "dim"]]);
  for (const part of parts) yield* partLines(screen, part, "      ");
}

export function* partLines(screen: Screen, part: Part, indent: string): Generator<string> {
  switch (part.type) {
    case "text":
      yield* screen.block([indent], part.text);
      break;
    case "reasoning":
      yield* screen.block([indent, ["thinking ", "dim"]], [part.text || "(not readable)", "dim"]);
      break;
    case "tool_call":
      yield* screen.block([indent, ["→ ", "cyan"]], `${part.name} ${valueText(part.args)}`);
      break;
    case "tool_result":
      yield* screen.block([indent, part.isError ? ["✗ ", "red"] : ["← ", "cyan"]], valueText(part.result));
      break;
    case "media": {
      const place = part.url.startsWith("data:") ? "inline" : part.url;
      yield screen.line([indent, [`[${part.mediaType ?? "media"}, ${place}]`, "dim"]]);
      break;
    }
    default:
      yield screen.line([indent, [`[${part.label}] ${asText(part.value).slice(0, SHORT_VALUE)}`, "dim"]]);
  }
}

/** A string as it is, and any other value as JSON, indented if it is long. */
export function valueText(value: unknown): string {
  const text = asText(value);
  return typeof value === "string" || text.length <= SHORT_VALUE ? text : JSON.stringify(value, null, 2);
}

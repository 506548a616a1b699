import { RetakeError } from "../base/errors.ts";
import { type JsonObject, tryParseJson } from "../base/json.ts";
import { fieldsOf, recordsOf } from "../providers/fields.ts";
import { NO_WRITER } from "../storage/liveness.ts";
import type { RunStore } from "../storage/run-store.ts";
import { labelFields } from "../storage/sidecars.ts";
import { bufferSource, lines } from "../tape/bytes.ts";
import { opLength } from "../tape/delta.ts";
import type { StoredBody, TapeEvent, TapeHeader } from "../tape/events.ts";
import { LINKED } from "../tape/linked.ts";
import { requestBodyOf, Tape } from "../tape/tape.ts";
import { upgradeEvent } from "../tape/upgrade.ts";
import { badEventField, isKnownType } from "../tape/validate.ts";
import type { CopiedTape, Exporter, ExportSource, Importer } from "./format.ts";
import type { Input } from "./input/input.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { formatLimit, LIMITS } from "./input/limits.ts";

/** By the type of a reply's part. */
const TEXT_FIELDS = new Map<unknown, string[]>([
  ["text", ["text"]],
  ["reasoning", ["text"]],
  ["tool_call", ["id", "name"]],
  ["media", ["url"]],
]);

/** In an export, a line of this type follows the tape of a run that was tagged or scored later. Readers skip it. */
const SIDECAR = "sidecar";

export const tapeExporter: Exporter = {
  name: "tape",
  extension: ".retake",
  // Checked, so that damage is reported here and not by whoever receives the file.
  write: ({ tape, store, onWarning }) => tapeFile(tape, store, { check: true, onWarning }),
};

/**
 * The lines of a tape, followed by those that a replay needs: the runs that it started, and for a request the start-up
 * of its server, as far as that goes now. With `check`, a damaged tape throws before its first line.
 */
export async function* tapeFile(
  tape: Tape,
  store: RunStore | undefined,
  { check = false, onWarning }: { check?: boolean } & Pick<ExportSource, "onWarning"> = {},
): AsyncGenerator<string> {
  for await (const line of runLines(tape, store, check)) yield `${line}\n`;
  if (!store) return;
  for (const id of await carriedRuns(tape.header, store)) {
    const linked = await store.open(id);
    if (!linked) {
      onWarning?.(`Run ${id} is not in the store, and a replay of run ${tape.header.id} may need it.`);
      continue;
    }
    try {
      for await (const line of runLines(linked, store, check))
        yield `{"type":"${LINKED}","t":0,"line":${line}}\n`;
    } finally {
      linked.close();
    }
  }
}

async function* runLines(tape: Tape, store: RunStore | undefined, check: boolean): AsyncGenerator<string> {
  yield* exportedLines(tape, check);
  const sidecar = labelFields((await store?.state(tape.header.id))?.sidecar);
  if (sidecar) yield JSON.stringify({ type: SIDECAR, t: 0, sidecar });
}

async function carriedRuns({ id, startup = [] }: TapeHeader, store: RunStore): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const top of [id, ...startup]) {
    if (ids.has(top)) continue;
    ids.add(top);
    if (await store.state(top)) for (const linked of (await store.linkedRuns(top))()) ids.add(linked.id);
  }
  ids.delete(id);
  return ids;
}

/** Leaves out a last line that was cut short. */
function* exportedLines(tape: Tape, check: boolean): Generator<string> {
  if (check) for (const _ of tape.entries());
  let isHeader = true;
  for (const { bytes, isWhole } of lines(tape.bytes)) {
    const line = bytes.toString().trim();
    if (line === "" || (!isWhole && tryParseJson(line) === undefined)) continue;
    yield isHeader ? withoutMachine(line) : line;
    isHeader = false;
  }
}

/** Removes the host and process id. Only the recording machine uses them, to tell whether the run is still live. */
export function withoutMachine(headerLine: string): string {
  const header = fieldsOf(tryParseJson(headerLine));
  const writer = fieldsOf(header.process);
  return writer.host ? JSON.stringify({ ...header, process: { ...writer, ...NO_WRITER } }) : headerLine;
}

export const tapeImporter: Importer = {
  name: "tape",
  detect: ({ firstItem }) => firstItem?.has("type") === true && firstItem.value("format") === "retake",

  *read(input) {
    const records = unwrapped(input);
    let next = records.next();
    let sidecar: JsonObject | undefined;
    function* untilNextHeader(header: TapeHeader): Generator<string> {
      const check = eventChecker(header);
      sidecar = undefined;
      for (next = records.next(); !next.done && next.value.fields.type !== "header"; next = records.next()) {
        const { fields } = next.value;
        if (fields.type === SIDECAR) {
          sidecar = labelFields(fieldsOf(fields.sidecar) as JsonObject);
          continue;
        }
        check(next.value);
        yield next.value.line;
      }
    }
    while (!next.done) {
      const header = readHeader(next.value);
      yield {
        header,
        headerLine: next.value.line,
        lines: untilNextHeader(header),
        sidecar: () => sidecar,
      } satisfies CopiedTape;
    }
  },
};

interface TapeLine {
  span: JsonSpan;
  fields: JsonObject;
  line: string;
}

function* unwrapped(input: Input): Generator<TapeLine> {
  for (const outer of input.items()) {
    const parsed = outer.object("an event");
    const span = parsed.type === LINKED ? (outer.get("line") ?? outer) : outer;
    const fields = span === outer ? parsed : span.object("an event");
    const text = span.text();
    // The line is kept byte for byte, unless it was pretty-printed or has Python's numbers, which a tape cannot.
    const isStrict = !/NaN|Infinity/.test(text) || tryParseJson(text) !== undefined;
    yield { span, fields, line: isStrict && !/[\r\n]/.test(text) ? text : JSON.stringify(fields) };
  }
}

function readHeader({ span, line }: TapeLine): TapeHeader {
  try {
    return new Tape(bufferSource(Buffer.from(line)), "the tape").header;
  } catch (error) {
    if (!(error instanceof RetakeError)) throw error;
    throw span.error(
      error.message.replace("the tape:1: ", ""),
      error.code === "newer_format" ? error.hint : undefined,
    );
  }
}

/**
 * Validates each event as `Tape` does, and also the references between events, which `Tape` checks only when it
 * follows them.
 */
function eventChecker(header: TapeHeader): (record: TapeLine) => void {
  /** The length of each started step's body, if it is text. */
  const steps = new Map<number, number | undefined>();

  function lengthOf(body: StoredBody | undefined, span: JsonSpan): number | undefined {
    if (!body || "base64" in body) return undefined;
    if ("text" in body) return typeof body.text === "string" ? body.text.length : undefined;
    const base = steps.get(body.base);
    const fits =
      base !== undefined && body.delta.every((op) => typeof op === "string" || op[0] + op[1] <= base);
    if (!fits) throw span.error(`its delta copies text that step ${body.base} does not hold`);
    const length = body.delta.reduce((sum, op) => sum + opLength(op), 0);
    if (length > LIMITS.recordBytes) {
      throw span.error(`its body comes to more than ${formatLimit(LIMITS.recordBytes)}, which is the limit`);
    }
    return length;
  }

  return ({ span, fields }) => {
    upgradeEvent(fields, header.version);
    const { type } = fields;
    if (typeof type !== "string") throw span.error("the line is not an event");
    if (!isKnownType(type)) {
      if (fields.required !== true) return;
      const hint = "Upgrade with `npm install retake@latest`.";
      throw span.error(`run ${header.id} needs a Retake that reads the event type "${type}"`, hint);
    }
    const field = badEventField(type, fields) ?? badModelField(fields);
    if (field) throw span.error(`"${field}" of this ${type} event is missing or not valid`);

    const event = fields as unknown as TapeEvent;
    if (event.type === "step.start") {
      if (steps.has(event.n)) throw span.error(`step ${event.n} starts twice`);
      const earlier = [event.parent, event.kind === "model" ? event.continues : undefined];
      const missing = earlier.find((n) => n !== undefined && n >= event.n);
      if (missing !== undefined)
        throw span.error(`step ${event.n} refers to step ${missing}, which is not before it`);
      steps.set(event.n, lengthOf(requestBodyOf(event), span));
    } else if (type.startsWith("step.") && !steps.has(Number(fields.n))) {
      throw span.error(`this ${type} event belongs to step ${fields.n}, which never started`);
    }
  };
}

/** `Tape` does not validate these fields, because only Retake's importers write them. */
function badModelField({ type, kind, reply, provider, protocol }: JsonObject): string | undefined {
  if (type !== "step.end" && kind !== "model") return undefined;
  const isText = (value: unknown) => typeof value === "string";
  const isTextOrNone = (value: unknown) => isText(value ?? "");
  const { id, model, usage, parts, error } = fieldsOf(reply);
  const isValid =
    [id, model].every(isTextOrNone) &&
    (error === undefined || [fieldsOf(error).name, fieldsOf(error).message].every(isText)) &&
    Object.entries(fieldsOf(usage)).every(
      ([name, count]) => name === "billing" || typeof count === "number",
    ) &&
    recordsOf(parts).every((part) => TEXT_FIELDS.get(part.type)?.every((name) => isText(part[name])) ?? true);
  if (!isValid) return "reply";
  if (!isTextOrNone(protocol)) return "protocol";
  return isTextOrNone(provider) ? undefined : "provider";
}

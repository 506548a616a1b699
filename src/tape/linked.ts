import { isRecord, tryParseJson } from "../base/json.ts";
import { bufferSource, lines } from "./bytes.ts";
import { Tape } from "./tape.ts";

/**
 * In an exported tape, the tapes of the run's workers and child processes follow its own, each line wrapped in
 * an event of this type. Readers skip it, so the one file is still the run's tape.
 */
export const LINKED = "linked";

/** The tapes that `outer` carries, in the order they were started. */
export function embeddedTapes(outer: Tape): Tape[] {
  const tapes: string[][] = [];
  for (const { bytes } of lines(outer.bytes)) {
    const event = bytes.subarray(0, 32).includes(`"${LINKED}"`) ? tryParseJson(bytes.toString()) : undefined;
    if (!isRecord(event) || event.type !== LINKED || !isRecord(event.line)) continue;
    if (event.line.type === "header") tapes.push([]);
    tapes.at(-1)?.push(`${JSON.stringify(event.line)}\n`);
  }
  return tapes.map((text) => new Tape(bufferSource(Buffer.from(text.join(""))), outer.label));
}

/** The tape `id` in the file at `path`: the file's own, or one that it carries. */
export function openTapeIn(path: string, id: string): Tape {
  const outer = Tape.open(path);
  return outer.header.id === id
    ? outer
    : (embeddedTapes(outer).find(({ header }) => header.id === id) ?? outer);
}

import { isRecord, tryParseJson } from "../base/json.ts";
import { bufferSource, lines } from "./bytes.ts";
import type { Starter, TapeHeader } from "./events.ts";
import { Tape } from "./tape.ts";

/**
 * In an exported tape, the tapes of the run's workers, child processes and start-up follow its own, each line
 * wrapped in an event of this type. Readers skip it, so the one file is still the run's tape.
 */
export const LINKED = "linked";

/** The key by which a launcher is linked to the run of its child. */
export const LAUNCHER_KEY = "[launcher]";

/** The process that started this one. `undefined` for the first process of a command. */
export function starterOf({ parent, launchedBy }: TapeHeader): Starter | undefined {
  return parent?.key === LAUNCHER_KEY ? undefined : (launchedBy ?? parent);
}

/** The ids of those `headers` that one of them names as its server's start-up, and of the runs linked to those. */
export function startupsAmong(headers: readonly TapeHeader[]): Set<string> {
  const ids = new Set(headers.flatMap(({ startup }) => startup ?? []));
  // A Set visits what is added to it while it is being iterated.
  for (const member of ids) for (const { id, parent } of headers) if (parent?.run === member) ids.add(id);
  return ids;
}

/** The tapes that `outer` carries: those of the runs that it started, oldest first, and then those of its start-up. */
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

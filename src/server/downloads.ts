import { withLinkedRuns } from "../catalog/pages.ts";
import { htmlPage } from "../formats/html/export.ts";
import { blocks } from "../formats/input/spool.ts";
import { wholeLinesSize } from "../store/remote/tape-file.ts";
import { lines } from "../tape/bytes.ts";
import { LINKED } from "../tape/linked.ts";
import type { Tape } from "../tape/tape.ts";
import { type Backend, type RunState, viewOptions } from "./backend.ts";

/** The files of `retake export`, from a backend. */

export function htmlFile(backend: Backend, id: string, state: RunState): AsyncIterable<string> {
  return readFrom(backend, id, (tape) => htmlPage(tape, viewOptions(backend, id, state)));
}

/** With the tapes of the run's workers and child processes, without which it cannot be replayed. */
export async function* tapeFile(backend: Backend, id: string): AsyncIterable<string | Buffer> {
  const family = await withLinkedRuns(backend.catalog, [id]);
  const { runs } = await backend.catalog.runs({ ids: family.slice(1), limit: family.length });
  yield* readFrom(backend, id, ({ bytes }) => blocks(bytes, 0, wholeLinesSize(bytes)));
  for (const run of runs.toReversed()) yield* readFrom(backend, run.id, wrappedLines);
}

function* wrappedLines(tape: Tape): Generator<string> {
  for (const { bytes, isWhole } of lines(tape.bytes)) {
    if (isWhole && bytes.length > 0) yield `{"type":"${LINKED}","t":0,"line":${bytes}}\n`;
  }
}

/** Nothing where the run has been removed meanwhile. */
async function* readFrom<Chunk>(backend: Backend, id: string, read: (tape: Tape) => Iterable<Chunk>) {
  const tape = await backend.open(id);
  if (!tape) return;
  try {
    yield* read(tape);
  } finally {
    tape.close();
  }
}

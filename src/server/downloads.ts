import { withLinkedRuns } from "../catalog/pages.ts";
import { blocks } from "../formats/input/spool.ts";
import { wholeLinesSize } from "../store/remote/tape-file.ts";
import { lines } from "../tape/bytes.ts";
import { LINKED } from "../tape/linked.ts";
import type { Tape } from "../tape/tape.ts";
import type { Backend } from "./backend.ts";
import { htmlPieces } from "./html-pieces.ts";
import { runsOf } from "./open-runs.ts";
import { Thread } from "./thread.ts";

/** The files of `retake export`, from a backend. */

export async function* htmlFile(backend: Backend, id: string, signal: AbortSignal): AsyncIterable<string> {
  const run = await runsOf(backend).onDisk(id);
  const linked = backend.linkedRuns?.(id) ?? [];
  if (!run.isLong) return yield* htmlPieces(run, linked);

  const thread = new Thread();
  // The first piece takes a reading of the whole tape, which nobody may be waiting for any more.
  signal.addEventListener("abort", () => thread.stop());
  try {
    await thread.call("startPage", run, linked);
    for (;;) {
      const piece = await thread.call("nextOfPage");
      if (piece === undefined) return;
      yield piece;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await thread.stop();
  }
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

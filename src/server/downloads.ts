import { withoutMachine } from "../interop/tape.ts";
import { withLinkedRuns } from "../storage/catalog/pages.ts";
import { lines } from "../tape/bytes.ts";
import { LINKED } from "../tape/linked.ts";
import type { Backend } from "./backend.ts";
import { htmlPieces } from "./html-pieces.ts";
import { runsOf } from "./open-runs.ts";
import { Thread } from "./thread.ts";

/** The files of `retake export`, from a backend. */

export async function* htmlFile(backend: Backend, id: string, signal: AbortSignal): AsyncIterable<string> {
  const run = await runsOf(backend).onDisk(id);
  const linked = (await backend.linkedRuns(id))();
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
export async function* tapeFile(backend: Backend, id: string): AsyncIterable<string> {
  const family = await withLinkedRuns(backend.catalog, [id]);
  const { runs } = await backend.catalog.runs({ ids: family.slice(1), limit: family.length });
  for await (const line of wholeLines(backend, id)) yield `${line}\n`;
  for (const run of runs.toReversed()) {
    for await (const line of wholeLines(backend, run.id)) yield `{"type":"${LINKED}","t":0,"line":${line}}\n`;
  }
}

/** Unchecked, since that would read the tape whole before the first line. None where the run has just been removed. */
async function* wholeLines(backend: Backend, id: string): AsyncIterable<string> {
  const tape = await backend.open(id);
  if (!tape) return;
  try {
    for (const { bytes, offset, isWhole } of lines(tape.bytes)) {
      if (isWhole && bytes.length > 0) yield offset === 0 ? withoutMachine(String(bytes)) : String(bytes);
    }
  } finally {
    tape.close();
  }
}

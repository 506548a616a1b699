import { downloadTape } from "../export.ts";
import { BackgroundWorker } from "./background-worker.ts";
import { htmlPieces } from "./html-pieces.ts";
import type { Project } from "./project.ts";

/** A file of `retake export`, as a stream. An unknown run throws here, before the stream starts. */
export async function download(
  project: Project,
  id: string,
  format: "html" | "tape",
  signal: AbortSignal,
): Promise<AsyncIterable<string>> {
  await project.runs.stateOf(id);
  if (format === "html") return htmlFile(project, id, signal);
  // A replay needs the linked runs. A database finds them in its catalog, which any query brings up to date.
  await project.store.catalog.revision();
  return downloadTape(project.store, id);
}

async function* htmlFile({ store, runs }: Project, id: string, signal: AbortSignal): AsyncIterable<string> {
  const run = await runs.onDisk(id);
  const linked = (await store.linkedRuns(id))();
  if (!run.isLong) return yield* htmlPieces(run, linked);

  const worker = new BackgroundWorker();
  // The first piece needs a scan of the whole tape, which is wasted if the client has gone.
  signal.addEventListener("abort", () => worker.stop());
  try {
    await worker.tasks.startHtml(run, linked);
    for (;;) {
      const piece = await worker.tasks.nextHtmlPiece();
      if (piece === undefined) return;
      yield piece;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await worker.stop();
  }
}

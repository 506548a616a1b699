import { htmlPage } from "../../interop/html/export.ts";
import type { TapeHeader } from "../../tape/events.ts";
import { openOnDisk, type RunOnDisk } from "./run-on-disk.ts";

const PIECE_CHARACTERS = 256 * 1024;

/** A run's web page, in pieces that are large enough to send between threads efficiently. */
export function* htmlPieces(run: RunOnDisk, linked: TapeHeader[]): Generator<string, undefined> {
  const { tape, options } = openOnDisk(run);
  try {
    let piece = "";
    for (const text of htmlPage(tape, { ...options, linkedRuns: () => linked })) {
      piece += text;
      if (piece.length < PIECE_CHARACTERS) continue;
      yield piece;
      piece = "";
    }
    yield piece;
  } finally {
    tape.close();
  }
}

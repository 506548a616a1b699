import { EXIT } from "../../base/errors.ts";
import type { Mismatch } from "../../engine/replay/mismatch.ts";
import { readHeader } from "../../storage/find-run.ts";
import { stageOf } from "../../storage/folder-run-store.ts";
import { readJournal } from "../../storage/journal.ts";
import { linkedRunFinder } from "../../storage/linked-runs.ts";
import { isWriterAlive } from "../../storage/liveness.ts";
import { shipInBackground } from "../../storage/remote/shipping.ts";
import type { Store } from "../../storage/store.ts";
import type { Exit } from "../program/spawn.ts";
import { finishTape } from "../run-tape.ts";
import { STARTUP_REPORT, type WorkDir } from "../work-dir.ts";

/** What the controller does about a server, which does not end by itself as other programs do. */

const POLL_MS = 20;
/** The command may first build the app. */
const MAX_START_MS = 120_000;
const SLOW_START_MS = 20_000;
/** After the server's process has exited, the command may still end by itself, or start another. */
const RESTART_WAIT_MS = 5000;

/** Aborts once the replay of a request has been reported, or no server has taken the request in time. */
export function whenRequestIsOver(
  workDir: WorkDir,
  id: string,
  say: (message: string) => void,
): { signal: AbortSignal; stop(): void } {
  const controller = new AbortController();
  const startedAt = performance.now();
  let lastAliveAt = startedAt;
  const timer = setInterval(() => {
    const now = performance.now();
    if (workDir.earlyExit === undefined) lastAliveAt = now;
    const isLate = now - startedAt > MAX_START_MS && !workDir.isClaimed(id);
    if (isLate || now - lastAliveAt > RESTART_WAIT_MS || workDir.isDone) controller.abort();
  }, POLL_MS);
  const notice = setTimeout(() => {
    if (!workDir.isClaimed(id))
      say("still waiting for the app to start an HTTP server. Ctrl-C stops the wait.");
  }, SLOW_START_MS);
  function stop(): void {
    clearInterval(timer);
    clearTimeout(notice);
  }
  return { signal: controller.signal, stop };
}

/** The server was killed, so the outcome is that of the request. */
export function exitOfRequest(workDir: WorkDir, id: string, exit: Exit): Exit {
  const report = workDir.reports().find(({ tape }) => tape === id);
  return report ? { ...exit, code: report.exitCode ?? EXIT.done, signal: undefined } : exit;
}

/** Why no process has reported on the request. */
export function neverAnswered(workDir: WorkDir, id: string, { code, wasKilled }: Exit): Mismatch {
  const cause = workDir.reports().find(({ tape }) => tape === STARTUP_REPORT)?.mismatch;
  if (cause && !workDir.isClaimed(id)) {
    const message = `The server did not start, since its start-up differs from the recorded one. ${cause.message}`;
    return { ...cause, step: null, message, advice: { type: "record again" } };
  }
  const { earlyExit } = workDir;
  if (earlyExit !== undefined) {
    const message = `The program exited with ${earlyExit} before it had been sent the request`;
    return { step: null, reason: "missing", message, advice: { type: "see output" } };
  }
  const message = wasKilled
    ? `No HTTP server of the program had begun to listen after ${MAX_START_MS / 1000} seconds`
    : `The program exited with ${code} before it had ${workDir.isClaimed(id) ? "answered" : "been sent"} the request`;
  return { step: null, reason: "missing", message, advice: { type: "see output" } };
}

/** The runs of a server's requests, oldest first. It compresses and ships those that the server had no time to. */
export function finishRequests(store: Store, serverId: string, journalFrom: number): string[] {
  const { entries } = readJournal(store.journalPath, journalFrom);
  const shipped = new Set(
    entries.flatMap((entry) => (entry.op === "change" && entry.shipped ? entry.id : [])),
  );
  const added = new Set(entries.flatMap((entry) => (entry.op === "add" && !entry.linked ? entry.id : [])));
  const linkedRuns = linkedRunFinder(store, journalFrom);
  return [...added].filter((id) => {
    try {
      const header = readHeader(store.tapePath(id));
      if (header.startup?.[0] !== serverId || header.forkedFrom) return false;
      if (shipped.has(id) || isWriterAlive(header)) return true;
      if (stageOf(store.tapePath(id)) !== "sealed") finishTape(store, id);
      for (const run of [header, ...linkedRuns(id)]) shipInBackground(store, run.id);
      return true;
    } catch {
      // The run has been removed since.
      return false;
    }
  });
}

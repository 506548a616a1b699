import { readFileSync, writeFileSync } from "node:fs";
import { messageOf } from "../../base/errors.ts";
import { readHeader } from "../../storage/find-run.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import { isWriterAlive, NO_WRITER } from "../../storage/liveness.ts";
import { type Provenance, saveProvenance } from "../../storage/provenance.ts";
import type { Store } from "../../storage/store.ts";
import type { RunEnd, TapeEvent, TapeHeader } from "../../tape/events.ts";
import { OWNER_ONLY } from "../../tape/writer.ts";
import type { ReportedSecret } from "../late-secrets.ts";
import { promoteLaunchedChild } from "../launched-run.ts";
import { finishTape, headerFields, startTape } from "../run-tape.ts";
import type { NewRun } from "../spec.ts";
import { removeNodeServers } from "../supervisor/node-servers.ts";
import type { WorkDir } from "../work-dir.ts";
import type { Exit } from "./spawn.ts";

/** What the controller does to the store around a program that makes a new run. None of it may stop the program. */

type Say = (message: string) => void;

export function rememberCommand(store: Store, id: string, provenance: Provenance): void {
  try {
    store.create();
    saveProvenance(store, id, provenance);
  } catch {
    // The recorder will fail in the same way, and warns then.
  }
}

export function statusOf({ code, signal }: Exit): RunEnd["status"] {
  if (signal) return "interrupted";
  return code === 0 ? "completed" : "failed";
}

/** Gives a run to a command in which no process made a step, or none was Node. */
export function ensureTape(
  store: Store,
  run: NewRun,
  exit: Exit,
  workDir: WorkDir | undefined,
  say: Say,
): void {
  if (store.has(run.id)) return;
  const spare = workDir?.lastSparePath();
  try {
    if (spare) {
      writeFileSync(store.tapePath(run.id), readFileSync(spare), { mode: OWNER_ONLY });
      store.noteAdded(readHeader(store.tapePath(run.id)));
      return;
    }
    const fields = headerFields(run, "program", null, new Date().toISOString());
    const writer = startTape(store, { ...fields, process: { ...fields.process, ...NO_WRITER } });
    writer.append({
      type: "run.end",
      t: 0,
      status: statusOf(exit),
      exitCode: exit.code,
      signal: exit.signal,
    });
    writer.close();
    if (!exit.signal) say("no process was recorded, so this run cannot be replayed.");
  } catch {
    // The store cannot be written, and the recorder has said so.
  }
}

interface Finishing {
  journalFrom: number;
  secrets: ReportedSecret[];
  say: Say;
  /** The runs of its requests name its tapes, which must therefore stay as they are. */
  isServer: boolean;
}

/** Ends and compresses the tapes of a run whose command has exited. Returns their ids, the run's own first. */
export function finishRun(
  store: Store,
  id: string,
  exit: Exit,
  { journalFrom, secrets, say, isServer }: Finishing,
): string[] {
  if (!store.has(id)) return [];
  let run = id;
  try {
    if (!isServer) run = promoteLaunchedChild(store, removeNodeServers(store, id, journalFrom), journalFrom);
  } catch (error) {
    say(`the steps of the launcher's child stay in a linked run: ${messageOf(error)}`);
  }
  const ids = [run, ...linkedRuns(store, run, { journalFrom }).map((header) => header.id)];
  for (const one of ids) {
    try {
      const { header, last } = lastEvent(store, one);
      // A process that the command left running still writes its tape.
      if (header.process?.pid !== process.pid && isWriterAlive(header)) continue;
      const hasOwnEnd = (isServer || header.startup) && last?.type === "run.end";
      finishTape(store, one, { secrets, append: hasOwnEnd ? [] : closingEvents(header, last, exit) });
    } catch (error) {
      // Where the disk is full, the recorder has already said so.
      if (!/ENOSPC|EFBIG|EDQUOT/.test(messageOf(error)))
        say(`run ${one} stays uncompressed: ${messageOf(error)}`);
    }
  }
  return ids;
}

export function discardRun(store: Store, id: string, journalFrom: number): void {
  for (const linked of linkedRuns(store, id, { journalFrom })) store.remove(linked.id);
  store.remove(id);
}

function lastEvent(store: Store, id: string): { header: TapeHeader; last: TapeEvent | undefined } {
  const tape = store.open(id);
  try {
    return { header: tape.header, last: tape.lastEvent() };
  } finally {
    tape.close();
  }
}

function closingEvents(header: TapeHeader, last: TapeEvent | undefined, exit: Exit): TapeEvent[] {
  const t = Math.max(last?.t ?? 0, Date.now() - Date.parse(header.createdAt));
  const own = last?.type === "run.end" ? last : undefined;
  if (header.parent) {
    // A worker that was terminated, or a child that was killed, could not record its own end.
    return own ? [] : [{ type: "run.end", t, status: exit.code === 0 ? "completed" : "interrupted" }];
  }

  const end: RunEnd = {
    type: "run.end",
    t,
    status: statusOf(exit),
    exitCode: exit.code,
    signal: exit.signal,
  };
  if (own) return own.exitCode === exit.code ? [] : [end];
  // A shell reports a program that was killed as 128 and more.
  if (exit.code > 128) return [{ ...end, status: "interrupted" }];
  // A launcher's child was killed: by the launcher itself, if that then ended well.
  if (header.launchedBy && last?.type !== "gap")
    return [exit.code === 0 ? end : { ...end, status: "interrupted" }];
  const gap: TapeEvent = { type: "gap", t, reason: "The recording stopped before the program did" };
  return last?.type === "gap" ? [end] : [gap, end];
}

// The worker thread that ships recordings to a team server. See storage/remote/shipping.ts.
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "./base/errors.ts";
import { ServerError } from "./storage/remote/client.ts";
import { Follower, type Round } from "./storage/remote/follower.ts";
import { RemoteRunStore } from "./storage/remote/remote-run-store.ts";
import { ScoreQueue } from "./storage/remote/score-queue.ts";
import {
  CELL,
  MAX_FLUSH_MS,
  notShipped,
  type ShipperMessage,
  STOPPED,
  warnOfShipping,
} from "./storage/remote/shipping.ts";
import { Store } from "./storage/store.ts";
import { isUnavailable } from "./storage/unavailable.ts";

const POLL_MS = 250;
const MAX_PAUSE_MS = 30_000;
/** A server that is down or busy is reported once that has lasted this long, or at shutdown. */
const REPORT_OUTAGE_AFTER_MS = 60_000;
/** After a warning, the next needs a round that went well and this much time. */
const WARN_AGAIN_AFTER_MS = 60 * 60_000;
const WILL_RETRY =
  "Runs wait on this disk, and are sent once the server takes them, unless this process ends first.";

const { url, key, cells } = workerData as { url: string; key: string | undefined; cells: Int32Array };
const followers = new Map<string, Follower>();
let flush = { number: 0, isLast: false };
let wake = new AbortController();
let silentSince: number | undefined;
let failingSince: number | undefined;
let warnedAt = 0;

async function ship(): Promise<void> {
  const server = new RemoteRunStore({ url, key, patienceMs: 0 });
  const scores = new ScoreQueue(server);
  parentPort?.on("message", (message: ShipperMessage) => {
    if (message.type === "score") return scores.add(message.id, message.score);
    if (message.type === "flush") return askToFlush(message);
    const { dir, id, journalFrom, isTemporary } = message;
    const follower =
      followers.get(dir) ?? new Follower(new Store({ dir }), server, journalFrom, { isTemporary });
    followers.set(dir, follower);
    follower.follow(id);
  });
  setInterval(
    () => silentSince && Atomics.store(cells, CELL.silentMs, Date.now() - silentSince),
    POLL_MS,
  ).unref();

  for (let pause = POLL_MS; ; ) {
    await sleep(pause, undefined, { signal: wake.signal }).catch(() => {});
    wake = new AbortController();
    const { number, isLast } = flush;
    flush = { number, isLast: false };
    const round = await pushAll(scores, number > Atomics.load(cells, CELL.flushed));
    failingSince = round.outage ? (failingSince ?? Date.now()) : undefined;
    const isBusy = round.hasSent || (round.outage instanceof ServerError && round.outage.status === 429);
    const isOver = round.outage ? isLast && !isBusy : !round.isBehind;
    report(round, isLast && isOver);
    if (isOver) noteFlushed(number);
    else if (isLast) flush.isLast = true;
    pause = pauseAfter(round, isLast ? 0 : pause);
  }
}

/** A server that is failing is not tried sooner for a flush, since each request may ask for one. */
function askToFlush({ number, isLast }: typeof flush): void {
  flush = { number, isLast: isLast || flush.isLast };
  if (isLast || failingSince === undefined) wake.abort();
  else if (Date.now() - failingSince > MAX_FLUSH_MS) noteFlushed(number);
}

async function pushAll(scores: ScoreQueue, isFlush: boolean): Promise<Round> {
  const all: Round = { hasSent: false, isBehind: false };
  silentSince = Date.now();
  for (const follower of followers.values()) {
    // The store cannot be read.
    const round = await follower.push(noteAnswer).catch((loss): Partial<Round> => ({ loss }));
    all.outage ??= round.outage;
    all.loss ??= round.loss;
    all.hasSent ||= round.hasSent === true;
    all.isBehind ||= round.isBehind === true;
  }
  if (!all.outage) {
    await scores.send({ all: isFlush, onAnswer: noteAnswer }).catch((error) => {
      all[isUnavailable(error) ? "outage" : "loss"] ??= error;
    });
  }
  silentSince = undefined;
  Atomics.store(cells, CELL.silentMs, 0);
  return all;
}

function pauseAfter({ outage, hasSent, isBehind }: Round, last: number): number {
  if (!outage) return isBehind ? 0 : POLL_MS;
  const asked = outage instanceof ServerError ? outage.retryAfterMs : 0;
  return Math.min(Math.max(hasSent ? 0 : last * 2, asked, POLL_MS), MAX_PAUSE_MS);
}

function report({ outage, loss, hasSent }: Round, isLast: boolean): void {
  const isLasting = Date.now() - (failingSince ?? 0) > REPORT_OUTAGE_AFTER_MS;
  if (loss || (outage && isLast)) warn(loss ?? outage, notShipped(cells));
  else if (outage && (isLasting || !isUnavailable(outage)))
    warn(outage, `${WILL_RETRY} ${notShipped(cells)}`);
  else if (!outage && hasSent && Date.now() - warnedAt > WARN_AGAIN_AFTER_MS)
    Atomics.store(cells, CELL.hasWarned, 0);
}

function warn(error: unknown, advice: string): void {
  warnedAt = Date.now();
  warnOfShipping(cells, `${messageOf(error)}. ${advice}`);
}

function noteAnswer(): void {
  silentSince &&= Date.now();
  Atomics.store(cells, CELL.silentMs, 0);
  Atomics.add(cells, CELL.answers, 1);
  Atomics.notify(cells, CELL.answers);
}

function noteFlushed(number: number): void {
  if (number <= Atomics.load(cells, CELL.flushed)) return;
  Atomics.store(cells, CELL.flushed, number);
  Atomics.notify(cells, CELL.flushed);
  noteAnswer();
}

await ship().catch((error) => warn(error, notShipped(cells)));
noteFlushed(STOPPED);

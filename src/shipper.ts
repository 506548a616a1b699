// The worker thread that ships recordings to a team server. See storage/remote/shipping.ts.
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "./base/errors.ts";
import { Follower } from "./storage/remote/follower.ts";
import { RemoteRunStore } from "./storage/remote/remote-run-store.ts";
import { ScoreQueue } from "./storage/remote/score-queue.ts";
import { CELL, NOT_SHIPPED, type ShipperMessage, STOPPED, warnNow } from "./storage/remote/shipping.ts";
import { Store } from "./storage/store.ts";
import { isUnavailable } from "./storage/unavailable.ts";

const POLL_MS = 250;
const MAX_PAUSE_MS = 5000;

const { url, key, cells } = workerData as { url: string; key: string | undefined; cells: Int32Array };
const followers = new Map<string, Follower>();
let wake = new AbortController();
let asked = { number: 0, isLast: false };
let silentSince: number | undefined;

function noteAnswer(): void {
  silentSince &&= Date.now();
  Atomics.store(cells, CELL.silentMs, 0);
  Atomics.add(cells, CELL.answers, 1);
  Atomics.notify(cells, CELL.answers);
}

function noteFlushed(number: number): void {
  Atomics.store(cells, CELL.flushed, number);
  Atomics.notify(cells, CELL.flushed);
  noteAnswer();
}

/** Returns the error, if a push failed. */
async function pushAll(scores: ScoreQueue, isFlush: boolean): Promise<unknown> {
  silentSince = Date.now();
  try {
    for (const follower of followers.values()) await follower.push(noteAnswer);
    await scores.send({ all: isFlush, onAnswer: noteAnswer });
    return undefined;
  } catch (error) {
    return error;
  } finally {
    silentSince = undefined;
    Atomics.store(cells, CELL.silentMs, 0);
  }
}

async function ship(): Promise<void> {
  const server = new RemoteRunStore({ url, key, patienceMs: 0 });
  const scores = new ScoreQueue(server);
  parentPort?.on("message", (message: ShipperMessage) => {
    if (message.type === "score") return scores.add(message.id, message.score);
    if (message.type === "flush") {
      asked = message;
      return wake.abort();
    }
    const { dir, id, journalFrom } = message;
    const follower = followers.get(dir) ?? new Follower(new Store({ dir }), server, journalFrom);
    followers.set(dir, follower);
    follower.follow(id);
  });
  setInterval(
    () => silentSince && Atomics.store(cells, CELL.silentMs, Date.now() - silentSince),
    POLL_MS,
  ).unref();

  let hasWarned = false;
  for (let pause = POLL_MS; ; ) {
    await sleep(pause, undefined, { signal: wake.signal }).catch(() => {});
    wake = new AbortController();
    const { number, isLast } = asked;
    const failure = await pushAll(scores, number > Atomics.load(cells, CELL.flushed));
    pause = failure ? Math.min(pause * 2, MAX_PAUSE_MS) : POLL_MS;
    // An outage is reported only if it lasts until the program exits.
    const willRetry = isUnavailable(failure) && !isLast;
    if (failure && !willRetry && !hasWarned) {
      warnNow(`${messageOf(failure)}. ${NOT_SHIPPED}`);
      hasWarned = true;
    }
    if (!willRetry) noteFlushed(number);
  }
}

await ship().catch((error) => warnNow(`${messageOf(error)}. ${NOT_SHIPPED}`));
noteFlushed(STOPPED);

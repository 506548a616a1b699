import type { Score } from "../../analysis/types.ts";
import { isUnavailable } from "../unavailable.ts";
import type { RemoteRunStore } from "./remote-run-store.ts";

/** Past this, the oldest score is dropped. */
const MAX_SCORES = 1000;
/** A run that the server lacks may still be on its way. It is asked for again at ever longer pauses, for this long. */
const WAIT_FOR_RUN_MS = 10 * 60_000;

interface Queued {
  id: string;
  score: Score;
  queuedAt: number;
  dueAt: number;
}

/** The scores that a program has given, until the team server has them. */
export class ScoreQueue {
  readonly #server: RemoteRunStore;
  /** By run and name, so that a late retry never undoes a newer score. */
  readonly #queued = new Map<string, Queued>();

  constructor(server: RemoteRunStore) {
    this.#server = server;
  }

  add(id: string, score: Score): void {
    this.#queued.set(`${id} ${score.name}`, { id, score, queuedAt: Date.now(), dueAt: 0 });
    const [oldest = ""] = this.#queued.keys();
    if (this.#queued.size > MAX_SCORES) this.#queued.delete(oldest);
  }

  /** Sends those that are due, or with `all` every one, and throws the first failure. */
  async send({ all, onAnswer }: { all: boolean; onAnswer(): void }): Promise<void> {
    for (const [key, queued] of [...this.#queued]) {
      if (!all && queued.dueAt > Date.now()) continue;
      const drop = () => this.#queued.get(key) === queued && this.#queued.delete(key);
      const labels = await this.#server.score(queued.id, queued.score).catch((error) => {
        if (!isUnavailable(error)) drop();
        throw error;
      });
      onAnswer();
      const waitedMs = Date.now() - queued.queuedAt;
      if (labels || waitedMs > WAIT_FOR_RUN_MS) drop();
      else queued.dueAt = Date.now() + waitedMs / 2;
    }
  }
}

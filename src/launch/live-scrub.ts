import { closeSync, openSync, rmSync, writeSync } from "node:fs";
import { tryParseJson } from "../base/json.ts";
import { callSafely } from "../base/warn.ts";
import { realClearTimeout, realSetTimeout, wallClock } from "../node/platform.ts";
import { type Secret, Secrets } from "../redaction/secrets.ts";
import { substitute, withoutOverlaps } from "../redaction/substitution.ts";
import type { Store } from "../storage/store.ts";
import { lines } from "../tape/bytes.ts";
import { Tape } from "../tape/tape.ts";

/** A server may give a new cookie with every response, so searches beyond this much time get a share of the run's. */
const FREE_SEARCH_MS = 50;
const SEARCH_SHARE = 0.02;

/**
 * Overwrites late secrets on a tape that is being recorded, in case its process is killed with no launcher to finish
 * it. A mask is as long as its value, since readers hold offsets and deltas copy ranges. Finishing the tape needs the
 * values, to give them placeholders, so `undo` comes first. Call it outside any recorded scope.
 */
export class LiveMask {
  readonly #store: Store;
  readonly #id: string;
  readonly #startedAt = wallClock().getTime();
  /** By offset, the lines as they were written. */
  readonly #originals = new Map<number, Buffer>();
  #pending: Secret[] = [];
  #searchMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store, id: string) {
    this.#store = store;
    this.#id = id;
  }

  add(secrets: readonly Secret[]): void {
    this.#pending.push(...secrets);
    if (this.#timer || this.#pending.length === 0) return;
    const wait = this.#startedAt + (this.#searchMs - FREE_SEARCH_MS) / SEARCH_SHARE - wallClock().getTime();
    if (wait > 0) this.#timer = realSetTimeout(() => this.#maskPending(), wait).unref();
    else this.#maskPending();
  }

  undo(): void {
    realClearTimeout(this.#timer);
    if (this.#originals.size > 0 && this.#store.has(this.#id)) this.#write(this.#originals);
  }

  #maskPending(): void {
    const start = wallClock().getTime();
    const secrets = new Secrets({ maxLearned: Infinity });
    for (const secret of this.#pending.splice(0)) secrets.add(secret);
    this.#timer = undefined;
    if (this.#store.has(this.#id))
      callSafely("a credential stays on the tape until the run ends", () => this.#mask(secrets));
    this.#searchMs += wallClock().getTime() - start;
  }

  #mask(secrets: Secrets): void {
    const masked = new Map<number, Buffer>();
    const tape = Tape.open(this.#store.tapePath(this.#id));
    try {
      for (const { bytes, offset } of lines(tape.bytes)) {
        const line = maskedLine(bytes.toString(), secrets);
        if (line === undefined) continue;
        if (!this.#originals.has(offset)) this.#originals.set(offset, Buffer.from(bytes));
        masked.set(offset, Buffer.from(line));
      }
    } finally {
      tape.close();
    }
    if (masked.size === 0) return;
    this.#write(masked);
    rmSync(this.#store.cacheDir(this.#id), { recursive: true, force: true });
    this.#store.dropIndex({ ifChangedSince: this.#startedAt });
  }

  #write(byOffset: ReadonlyMap<number, Buffer>): void {
    const fd = openSync(this.#store.tapePath(this.#id), "r+");
    try {
      for (const [offset, bytes] of byOffset) writeSync(fd, bytes, 0, bytes.length, offset);
    } finally {
      closeSync(fd);
    }
  }
}

/** `undefined` where the line holds no secret, or only seems to, as in the digits of a number. */
function maskedLine(line: string, secrets: Secrets): string | undefined {
  const masks = withoutOverlaps(secrets.find(line)).map(({ start, end }) => ({
    start,
    end,
    replacement: maskFor(line.slice(start, end)),
  }));
  if (masks.length === 0) return undefined;
  const masked = substitute(line, masks);
  return tryParseJson(masked) === undefined ? undefined : masked;
}

/** A placeholder where one fits, since a fork refuses to send it. Escapes stay, so that lengths do. */
function maskFor(text: string): string {
  if (/^[ -[\]-~]{12,}$/.test(text)) return `${"<redacted:".padEnd(text.length - 1, "-")}>`;
  return text.replace(/(\\u.{4}|\\.)|[ -~]/g, (_all, escaped?: string) => escaped ?? "*");
}

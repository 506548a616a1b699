import { callSafely } from "../base/warn.ts";
import type { LiveTape } from "../engine/tape-sink.ts";
import { realClearTimeout, realSetTimeout, wallClock } from "../node/platform.ts";
import { unobserved } from "../node/scope.ts";
import { withNewHashes } from "../redaction/scrub-tape.ts";
import type { Secret } from "../redaction/secrets.ts";
import { SeenText } from "../redaction/seen-text.ts";
import { atOnce } from "../storage/redact-run.ts";
import type { Store } from "../storage/store.ts";
import type { TapeEvent } from "../tape/events.ts";
import type { TapeWriter } from "../tape/writer.ts";
import { type ReportedSecret, removeLateSecrets } from "./late-secrets.ts";

/** A step may return a new token for every request, so scrubs beyond this much time get a share of the run's. */
const FREE_MS = 1000;
const SHARE_OF_RUN = 0.1;

/** Removes late secrets from a run that is being recorded, in case it is killed with no controller to finish it. */
export class LiveScrub implements LiveTape {
  onDue = () => {};
  readonly #store: Store;
  readonly #startedAt = wallClock().getTime();
  /** By old hash, the file contents that were scrubbed. The recorder still knows them by the old one. */
  readonly #newHashes = new Map<string, string>();
  /** All text so far. The first scrub fills it, so that a run with no late secret pays nothing. */
  #seen: SeenText | undefined;
  #tape: { id: string; writer: TapeWriter } | undefined;
  #pending: Secret[] = [];
  #spentMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store) {
    this.#store = store;
  }

  start(id: string, writer: TapeWriter): void {
    this.#tape = { id, writer };
  }

  noteText(text: string): void {
    this.#seen?.add(text);
  }

  noteSecret(secret: Secret): void {
    // Fast path: most new values, such as a server's cookies, are known for secrets when they are first seen.
    if (this.#seen && !this.#seen.mayHold(secret.value)) return;
    this.#pending.push(secret);
    if (!this.#timer) this.#wakeWhenDue();
  }

  get isDue(): boolean {
    return this.#pending.length > 0 && this.#tape !== undefined && this.#waitMs() === 0;
  }

  scrub(): boolean {
    const start = wallClock().getTime();
    let isRewritten = false;
    const replace = (scrubbed: string, newHashes: ReadonlyMap<string, string>) => {
      this.#tape?.writer.replaceWith(scrubbed);
      for (const [old, hash] of this.#newHashes) this.#newHashes.set(old, newHashes.get(hash) ?? hash);
      for (const [old, hash] of newHashes) this.#newHashes.set(old, hash);
      isRewritten = true;
    };
    const id = this.#tape?.id ?? "";
    callSafely("a credential stays on the tape until the run ends", () =>
      unobserved(() => {
        const secrets = this.takePending();
        const seen = this.#seen ?? new SeenText();
        const onSearched = (text: string) => seen.add(text);
        if (this.#store.has(id)) atOnce(removeLateSecrets(this.#store, id, secrets, { replace, onSearched }));
        this.#seen = seen;
      }),
    );
    this.#spentMs += wallClock().getTime() - start;
    return isRewritten;
  }

  /** The event as it must be written to the scrubbed tape. */
  translated(event: TapeEvent): TapeEvent {
    if (this.#newHashes.size === 0 || !event.type.startsWith("file")) return event;
    return JSON.parse(withNewHashes(JSON.stringify(event), this.#newHashes)) as TapeEvent;
  }

  /** The secrets that may still be on the tape. The caller removes them. */
  takePending(): ReportedSecret[] {
    realClearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#pending.splice(0).map((secret) => ({ ...secret, run: this.#tape?.id ?? "", t: Infinity }));
  }

  /** The recorder asks `isDue` after each event, but the program may make no more. */
  #wakeWhenDue(): void {
    const wake = () => (this.#waitMs() > 0 ? this.#wakeWhenDue() : this.onDue());
    this.#timer = unobserved(() => realSetTimeout(wake, this.#waitMs()).unref());
  }

  #waitMs(): number {
    return Math.max(0, this.#startedAt + (this.#spentMs - FREE_MS) / SHARE_OF_RUN - wallClock().getTime());
  }
}

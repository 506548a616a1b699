import { attempt } from "../../base/attempt.ts";
import { callSafely } from "../../base/warn.ts";
import { isProof, nameIn, type Part } from "../../redaction/request-credentials.ts";
import { shapedSource } from "../../redaction/shapes.ts";
import { atOnce } from "../../storage/redact-run.ts";
import type { Store } from "../../storage/store.ts";
import { lines } from "../../tape/bytes.ts";
import type { CredentialEvent, Untimed } from "../../tape/events.ts";
import { type ReportedSecret, removeLateSecrets } from "../late-secrets.ts";
import type { StartedRun } from "../lifecycle.ts";

/** Each removal rewrites the tape while a request waits. */
const LIMITS = { characters: 1024 * 1024, removals: 100 };

/**
 * A server may store or load sessions as it starts, under names that do not show them to be credentials. Once a request
 * presents one, this removes it from the start-up's tape too.
 */
export class StartupCredentials {
  readonly #store: Store;
  readonly #startup: StartedRun;
  /** The tape as it was when it was first searched. */
  #text: string | undefined;
  #removals = 0;
  readonly #pending: ReportedSecret[] = [];

  constructor(store: Store, startup: StartedRun) {
    this.#store = store;
    this.#startup = startup;
  }

  /** Removes those of `parts` that the start-up has. The events give a replay one dummy for both places. */
  take(parts: readonly Part[]): Untimed<CredentialEvent>[] {
    const events = parts.filter(isProof).flatMap(({ name, value }): Untimed<CredentialEvent>[] => {
      this.#text ??= attempt(() => this.#read()) ?? "";
      const placeholder = this.#text.includes(value) ? this.#learn(value) : undefined;
      return placeholder ? [{ type: "credential", site: `startup ${name}`, value: placeholder }] : [];
    });
    this.removeFromEndedTape();
    return events;
  }

  /** Until the start-up has ended, its own run deals with them as with any late secret. */
  removeFromEndedTape(): void {
    const { run, active } = this.#startup;
    if (run.isActive || this.#pending.length === 0) return;
    callSafely("a credential stays in the record of the server's start-up", () =>
      atOnce(removeLateSecrets(this.#store, active.runId, this.#pending.splice(0))),
    );
  }

  #learn(value: string): string | undefined {
    const { run, active } = this.#startup;
    const { secrets } = run.scrubber;
    if (!secrets.placeholderOf(value) && this.#removals++ < LIMITS.removals) {
      secrets.learn(shapedSource("startup-token", value), value);
      const name = nameIn(secrets.placeholderOf(value) ?? "");
      this.#pending.push({ name, value, run: active.runId, t: Infinity });
    }
    return secrets.placeholderOf(value);
  }

  #read(): string {
    const tape = this.#store.open(this.#startup.active.runId);
    try {
      let text = "";
      for (const { bytes } of lines(tape.bytes)) {
        text += bytes.toString("utf8", 0, LIMITS.characters);
        if (text.length >= LIMITS.characters) break;
      }
      return text;
    } finally {
      tape.close();
    }
  }
}

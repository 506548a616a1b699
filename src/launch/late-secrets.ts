import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import type { LateSecret } from "../engine/tape-sink.ts";
import { TapeScrub } from "../redaction/scrub-tape.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import { readHeader } from "../storage/find-run.ts";
import { type Rewrite, type RewriteOptions, redactRun } from "../storage/redact-run.ts";
import type { Store } from "../storage/store.ts";
import { Tape } from "../tape/tape.ts";
import type { WorkDir } from "./work-dir.ts";

/**
 * A value may prove to be a credential only after it is on a tape, so finishing a tape removes those. Under a controller
 * each process reports them at once, since it may be killed, and since they may be on another process's tape.
 */

/** Holds the key that reports are encrypted with, so that a controller which is killed leaves nothing readable. */
export const REPORT_KEY_VARIABLE = "RETAKE_REPORT_KEY";
const CIPHER = "aes-256-ctr";
const IV_BYTES = 16;

export interface ReportedSecret extends LateSecret {
  /** The run that proved it. */
  run: string;
}

export function newReportKey(): string {
  return randomBytes(32).toString("hex");
}

/** Call it outside any recorded scope. */
export function reportSecret(workDir: WorkDir, key: string, secret: ReportedSecret): void {
  const iv = randomBytes(IV_BYTES);
  const encrypted = createCipheriv(CIPHER, Buffer.from(key, "hex"), iv).update(JSON.stringify(secret));
  workDir.addSecret(Buffer.concat([iv, encrypted]));
}

/** Leaves out the secret variables of `env`, which every process knew from its start. */
export function reportedSecrets(workDir: WorkDir, key: string, env: NodeJS.ProcessEnv): ReportedSecret[] {
  const known = new Secrets();
  known.scan(env);
  const reported = workDir.secrets().map((bytes) => {
    const decipher = createDecipheriv(CIPHER, Buffer.from(key, "hex"), bytes.subarray(0, IV_BYTES));
    return JSON.parse(decipher.update(bytes.subarray(IV_BYTES)).toString()) as ReportedSecret;
  });
  return reported.filter(({ name, value }) => known.valueOf(name) !== value);
}

/** Removes `secrets` from a run, which is rewritten only if it holds any. */
export function* removeLateSecrets(
  store: Store,
  id: string,
  secrets: readonly ReportedSecret[],
  { onSearched, ...options }: RewriteOptions & Partial<Pick<Secrets, "onSearched">> = {},
): Rewrite {
  if (secrets.length === 0) return false;
  // Fast path: a run keeps a secret off its own tape once it knows it, so only the part before that is read.
  const until = secrets.reduce((latest, { run, t }) => Math.max(latest, run === id ? t : Infinity), 0);
  const tape = Tape.open(store.tapePath(id));
  try {
    const scrubber = scrubberOf(id, secrets, onSearched);
    const isOnTape = yield* new TapeScrub(tape, scrubber).survey({ until });
    if (!isOnTape && !(yield* isInKeptFiles(store, id, scrubber.secrets))) return false;
  } finally {
    tape.close();
  }
  const hasChanged = yield* redactRun(store, id, scrubberOf(id, secrets, onSearched), options);
  store.dropIndex({ ifChangedSince: Date.parse(readHeader(store.tapePath(id)).createdAt) });
  return hasChanged;
}

/** An ignored file, such as a cache of tokens, may hold a secret that the tape never had. */
function* isInKeptFiles(store: Store, id: string, secrets: Secrets): Generator<void, boolean> {
  for (const kept of [store.keptFiles(id), store.keptFolder(id)]) {
    for (const name of kept.names()) {
      // Without its NULs, UTF-16 reads as other text does.
      if (secrets.areIn(kept.get(name)?.toString().replaceAll("\0", "") ?? "")) return true;
      yield;
    }
  }
  return false;
}

function scrubberOf(
  id: string,
  reported: readonly ReportedSecret[],
  onSearched: Secrets["onSearched"],
): Scrubber {
  const secrets = new Secrets();
  secrets.onSearched = onSearched;
  for (const secret of reported) if (secret.run === id) secrets.add(secret);
  // Another process's name for a value may be taken on this tape.
  for (const { run, name, value } of reported) if (run !== id) secrets.learn(`linked-${name}`, value);
  return new Scrubber({ secrets });
}

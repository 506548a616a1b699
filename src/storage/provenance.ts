import { mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { storedCommand } from "../redaction/command-line.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import { hostName } from "./liveness.ts";
import { withoutKeys } from "./pseudonym-key.ts";
import { readJsonObject, type Store, writeJsonAtomically } from "./store.ts";

/** How a run was started. It is kept outside the tape, so that a tape from elsewhere cannot supply a command to run. */
export interface Provenance {
  command: string[];
  cwd: string;
  /** The path of the policy file. */
  policy?: string | undefined;
  /** Patterns from `--redact`, which may themselves be sensitive. */
  redact?: Patterns | undefined;
}

/** The command is saved in stored form, with placeholders for its credentials. */
export function saveProvenance(store: Store, id: string, provenance: Provenance): void {
  const path = store.provenancePath(id);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const command = storedCommand(
    provenance.command,
    Scrubber.of(process.env, { patterns: provenance.redact }),
  );
  writeJsonAtomically(path, {
    ...provenance,
    redact: withoutKeys(provenance.redact),
    command,
    origin: originOf(path),
  });
}

/** `undefined` unless the run was recorded into this very store on this machine. */
export function loadProvenance(store: Store, id: string): Provenance | undefined {
  const path = store.provenancePath(id);
  const { origin, ...provenance } = readJsonObject(path) ?? {};
  return origin !== undefined && origin === originOf(path)
    ? (provenance as unknown as Provenance)
    : undefined;
}

/** Identifies the folder on this machine. It differs in a copied or cloned store, which is then not trusted. */
function originOf(path: string): string {
  const { ino, birthtimeMs } = statSync(dirname(path));
  return `${hostName()}:${ino}:${birthtimeMs}`;
}

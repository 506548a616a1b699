import { closeSync, existsSync, openSync, readFileSync, statSync, watch, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { callSafely } from "../../base/warn.ts";
import { dummyIn, holdsPlaceholder } from "../../redaction/placeholders.ts";
import { inView } from "../files/private-files.ts";
import { realPath } from "../files/working-folder.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { RunSpec } from "../spec.ts";

/**
 * Keeps an agent's credentials files real in a fork. A refresh token works only once, so a new one that was thrown away
 * with the fork's private files would sign the user out. A bind mount would not do, since agents replace these files.
 */

interface Version {
  bytes: Buffer;
  changedAt: number;
}

/** Call this before the program starts, and call what it returns once the program has ended. */
export function keepSignIn(
  { record, replay, files, hasRealFiles }: RunSpec,
  sandbox: Sandbox | undefined,
): () => void {
  const isPrivateFork = record && replay && !hasRealFiles;
  const paths = isPrivateFork ? (files.credentials ?? []).filter(existsSync).map(realPath) : [];
  const endings = paths.map((path) => {
    if (sandbox) return attempt(() => followInSandbox(path, sandbox));
    const { view } = files;
    return view && (() => save(path, () => inView(view, () => read(path))));
  });
  return () => {
    for (const end of endings) end?.();
  };
}

/** Each change is saved at once, in case Retake is killed. The open folder outlasts the sandbox. */
function followInSandbox(path: string, sandbox: Sandbox): () => void {
  const descriptor = openSync(join(sandbox.root, dirname(path)), "r");
  const folder = `/proc/self/fd/${descriptor}`;
  const saveNow = () => save(path, () => read(join(folder, basename(path))));
  const watcher = attempt(() => watch(folder, (_event, name) => name === basename(path) && saveNow()));
  return () => {
    watcher?.close();
    saveNow();
    closeSync(descriptor);
  };
}

function save(path: string, readPrivate: () => Version | undefined): void {
  const [real, own] = [read(path), readPrivate()];
  // The user may have signed out meanwhile, or another session may have refreshed the token later.
  if (!real || !own || own.changedAt < real.changedAt || own.bytes.equals(real.bytes)) return;
  // A refresh that was served from the tape gives dummies.
  const text = own.bytes.toString();
  if (text.trim() === "" || dummyIn(text) !== undefined || holdsPlaceholder(text)) return;
  callSafely(`the refreshed sign-in could not be saved to ${path}`, () => writeFileSync(path, own.bytes));
}

function read(path: string): Version | undefined {
  return attempt(() => ({ bytes: readFileSync(path), changedAt: statSync(path).mtimeMs }));
}

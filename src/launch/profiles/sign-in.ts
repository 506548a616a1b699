import { closeSync, existsSync, openSync, readFileSync, statSync, watch, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { callSafely } from "../../base/warn.ts";
import { dummyIn, holdsPlaceholder } from "../../redaction/placeholders.ts";
import { inView } from "../files/private-files.ts";
import { realPath } from "../files/working-folder.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { type RunSpec, servesAllTools } from "../spec.ts";
import type { WorkDir } from "../work-dir.ts";

/**
 * Keeps an agent's credentials files real in a fork. A refresh token works only once, so a new one that was thrown away
 * with the fork's private files would sign the user out. A bind mount would not do, since agents replace these files.
 */

interface Version {
  bytes: Buffer;
  changedAt: number;
}

/** Writes the fork's version of a file to the real one, if it should. */
type Save = (own: Version | undefined) => void;

/** Call this before the program starts, and call what it returns once the program has ended. */
export function keepSignIn(
  spec: RunSpec,
  sandbox: Sandbox | undefined,
  workDir: WorkDir | undefined,
): () => void {
  const { record, replay, files, hasRealFiles } = spec;
  // Where only the model is live, no token is really refreshed.
  if (!record || !replay || !workDir || hasRealFiles || servesAllTools(spec)) return () => {};
  const endings = (files.credentials ?? [])
    .filter(existsSync)
    .map(realPath)
    .map((path) => {
      const save = saverOf(path, workDir);
      if (sandbox) return attempt(() => followInSandbox(path, sandbox, save));
      const { view } = files;
      return view && (() => save(inView(view, () => read(path))));
    });
  return () => {
    for (const end of endings) end?.();
  };
}

/** Each change is saved at once, in case Retake is killed. The open folder outlasts the sandbox. */
function followInSandbox(path: string, sandbox: Sandbox, save: Save): () => void {
  const descriptor = openSync(join(sandbox.root, dirname(path)), "r");
  const folder = `/proc/self/fd/${descriptor}`;
  const saveNow = () => save(read(join(folder, basename(path))));
  const watcher = attempt(() => watch(folder, (_event, name) => name === basename(path) && saveNow()));
  return () => {
    watcher?.close();
    saveNow();
    closeSync(descriptor);
  };
}

export function saverOf(path: string, workDir: Pick<WorkDir, "cutAt">): Save {
  let saved: Buffer | undefined;
  return (own) => {
    const real = read(path);
    // Before the cut, a refresh is served with dummies, which an agent may encrypt. The user may also have signed out.
    if (!real || !own || own.changedAt < (workDir.cutAt ?? Infinity) || own.bytes.equals(real.bytes)) return;
    // Another session has refreshed the token later. A save of the fork's own may also be later than its next write.
    if (own.changedAt < real.changedAt && !saved?.equals(real.bytes)) return;
    const text = own.bytes.toString();
    if (text.trim() === "" || dummyIn(text) !== undefined || holdsPlaceholder(text)) return;
    saved = own.bytes;
    callSafely(`the refreshed sign-in could not be saved to ${path}`, () => writeFileSync(path, own.bytes));
  };
}

function read(path: string): Version | undefined {
  return attempt(() => ({ bytes: readFileSync(path), changedAt: statSync(path).mtimeMs }));
}

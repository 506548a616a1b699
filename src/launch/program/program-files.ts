import { callSafely } from "../../base/warn.ts";
import type { Store } from "../../storage/store.ts";
import { startsOwnCode } from "../files/own-code.ts";
import { keepStartingFolder } from "../files/prepare-files.ts";
import { makeFilesPrivate, type PrivateFiles } from "../files/private-files.ts";
import type { Plan } from "../plan.ts";
import type { RunSpec } from "../spec.ts";
import type { WorkDir } from "../work-dir.ts";

interface Launch {
  store: Store;
  plan: Plan;
  spec: RunSpec;
  workDir: WorkDir | undefined;
  env: NodeJS.ProcessEnv;
}

/** Before a program starts: a tape's files are made private, and a recording may keep its folder. */
export function setUpFiles({ store, plan, spec, workDir, env }: Launch): PrivateFiles {
  const { command } = plan.provenance;
  const { files, record } = spec;
  if (plan.source && workDir) {
    const { tape } = plan.source;
    return makeFilesPrivate({ spec, tape, scratch: workDir.path, store: store.dir, command, env });
  }
  const mayBeInput = record !== undefined && workDir !== undefined && !startsOwnCode(command, files.root);
  const keepsFolder = mayBeInput && keepStartingFolder(spec, record.id, env);
  return { files: { ...files, keepsFolder }, command, env: {}, allowed: [] };
}

/** After a program has exited: its folder stays in the store only if it was that run's input. */
export function dropUnneededFolder({ store, spec, workDir }: Launch, id = spec.record?.id): void {
  const { record, replay, files } = spec;
  if (!record || id === undefined) return;
  const isNeeded = store.has(id) && (replay !== undefined || (files.keepsFolder && !workDir?.hasOwnCode()));
  if (!isNeeded) callSafely("the store could not be tidied", () => store.keptFolder(id).removeAll());
}

import type { Replayer } from "../../engine/replay/replayer.ts";
import type { Run } from "../../engine/run.ts";
import { PrivateView } from "../../node/files/private-view.ts";
import { setRunFiles } from "../../node/files/run-files.ts";
import { unobserved } from "../../node/scope.ts";
import { isStartup } from "../../storage/startup-runs.ts";
import { Store } from "../../storage/store.ts";
import type { RunSpec, TapeRef } from "../spec.ts";
import { WorkDir } from "../work-dir.ts";
import { FollowedFiles } from "./followed-files.ts";
import { historyOf } from "./prepare-files.ts";
import { TrackedFiles } from "./tracked-files.ts";
import { realPath } from "./working-folder.ts";

/** The thread's place in its run, as far as files are concerned. */
export interface FilesRole {
  /** False where it follows the tape of a worker or child, and not the run's own. */
  isRoot?: boolean | undefined;
  /** A tool started it, so its changes are that tool's, which the tool's own process records. */
  isInTool?: boolean | undefined;
  /** False in a server, where no change that a scan found could be told to be this run's. */
  scans?: boolean | undefined;
}

/** Gives a run that is starting its files. `identity` is read late, since a process learns its run id late. */
export function attachFiles(
  run: Run,
  spec: RunSpec,
  { isRoot = true, isInTool, scans = true }: FilesRole,
  identity: { runId: string } | undefined,
  replayer: Replayer | undefined,
): TrackedFiles {
  const store = new Store({ dir: spec.storeMount ?? spec.store });
  const linked: TapeRef[] = isRoot ? (spec.replay?.tapes.slice(1) ?? []) : [];
  const followed =
    replayer &&
    new FollowedFiles({
      spec,
      replayer,
      scrubber: run.scrubber,
      readHistory: () => historyOf(store, replayer.progress.tape, linked),
    });
  const files = new TrackedFiles({
    run,
    spec: spec.files,
    store: spec.store,
    isSandboxed: spec.isSandboxed === true,
    becomesReal: spec.hasRealFiles === true,
    view: spec.files.view && new PrivateView(spec.files.view),
    kept: () => store.keptFiles(identity?.runId ?? ""),
    followed,
    isTracked: !isInTool,
    scans,
    startsServer: () => startsServer(spec, store),
  });
  run.files = files;
  setRunFiles(run, files);
  if (isRoot && replayer && run.recorder && !spec.hasRealFiles) files.noteUndone();
  return files;
}

/** Whether some process of the recorded command has served a request that called a model. */
function startsServer({ controller, record }: RunSpec, store: Store): boolean {
  const workDir = controller?.workDir;
  return unobserved(() =>
    workDir === undefined
      ? record !== undefined && isStartup(store, record.id)
      : new WorkDir(workDir).isServer,
  );
}

/** The working, home and temporary folders. A fork adds its parent's, which the steps that it reuses may name. */
export function foldersOf({ files }: RunSpec, parents: readonly string[] = []): string[] {
  const os = process.getBuiltinModule("node:os");
  const home = process.env.HOME ?? process.env.USERPROFILE ?? "";
  // On macOS the temporary folder is a link, and programs name it both ways.
  const own = [files.root, home, os.tmpdir(), unobserved(() => realPath(os.tmpdir()))];
  return [...new Set([...own, ...parents])].filter((folder) => folder !== "");
}

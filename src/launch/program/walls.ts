import { existsSync } from "node:fs";
import { RetakeError } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import { modeFor } from "../../engine/replay/modes.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { thisWriter } from "../../storage/liveness.ts";
import type { Store } from "../../storage/store.ts";
import type { Plan } from "../plan.ts";
import { type Sandbox, type SandboxRequest, SandboxUnavailable } from "../sandbox/sandbox.ts";
import type { RunSpec } from "../spec.ts";
import type { WorkDir } from "../work-dir.ts";
import { cannotStart } from "./spawn.ts";

/** Decides what keeps a program that follows a tape from the world: the sandbox, the first wall alone, or a refusal. */

interface Request {
  store: Store;
  env?: NodeJS.ProcessEnv | undefined;
  capture?: boolean | undefined;
  say?: ((message: string) => void) | undefined;
}

export interface Walls {
  /** Ready for the program. Close it when done. */
  sandbox: Sandbox | undefined;
  /** The plan's spec, as the program is to be given it. */
  spec: RunSpec;
  /** The first part of the command that runs again in the sandbox with no first wall. */
  uncovered?: string | undefined;
}

/** Throws where a part of the command would run with no wall at all. */
export async function wallsFor(request: Request, plan: Plan, workDir: WorkDir | undefined): Promise<Walls> {
  const { store, env = process.env, capture = false, say = warnOnce } = request;
  const { command, cwd } = plan.provenance;
  const spec: RunSpec = { ...plan.spec, launcher: { pid: process.pid, workDir: workDir?.path } };
  const { record, replay, hasRealFiles } = spec;
  if (!replay || !plan.source || !workDir) return { sandbox: undefined, spec };

  assertStartable(command, cwd, env);
  if (replay.runTools) return { sandbox: undefined, spec };
  const uncovered = spec.entry === "proxy" ? command[0] : firstWallOf(command, cwd, env).uncovered;
  function withoutSandbox(reason: string, remedy?: string): Walls {
    if (uncovered === undefined) return { sandbox: undefined, spec };
    const message = `\`${uncovered}\` would really run again: no boundary sees what it does, and there is no sandbox, since ${reason}`;
    const nodeOnly = spec.entry === "proxy" ? undefined : "name only the Node program, as `-- node agent.js`";
    const ways = [remedy, nodeOnly, "pass --run-tools to let it run"].filter(Boolean);
    throw new RetakeError("refused", message, { hint: `To go on, ${ways.join(", or ")}.` });
  }
  if (hasRealFiles) return withoutSandbox("this run works on the real files");
  if (isSwitchedOff(env)) return withoutSandbox("RETAKE_SANDBOX is off", "unset RETAKE_SANDBOX");

  const callsOnlyModels = modeFor(replay.mode, plan.source.tape).isModelOnly;
  const network = !record ? "closed" : callsOnlyModels || uncovered !== undefined ? "relay" : "shared";
  try {
    const { openSandbox } = await import("../sandbox/unshare.ts");
    const sandbox = await openSandbox({
      cwd,
      env,
      capture,
      network,
      opensAtCut: !callsOnlyModels,
      workDir: workDir.path,
      store: record && createdFolder(store),
    });
    return { sandbox, spec: specInside(sandbox, spec, network), uncovered };
  } catch (error) {
    if (!(error instanceof SandboxUnavailable)) throw error;
    const walls = withoutSandbox(error.message, "use a Linux machine that allows user namespaces");
    say(`no sandbox, since ${error.message}. Only the boundaries inside Node apply.`);
    return walls;
  }
}

function isSwitchedOff({ RETAKE_SANDBOX: value = "" }: NodeJS.ProcessEnv): boolean {
  if (["", "on", "off"].includes(value)) return value === "off";
  throw new RetakeError("bad_usage", `RETAKE_SANDBOX is ${JSON.stringify(value)}`, {
    hint: "Set it to on or off, or unset it.",
  });
}

/** A command that is not there is a mistake to name, and no reason to speak of walls. */
function assertStartable([file = ""]: string[], cwd: string, env: NodeJS.ProcessEnv): void {
  // Windows finds commands by rules of its own.
  const isFound =
    process.platform === "win32" || findExecutable(file, { cwd, path: env.PATH ?? "/usr/bin:/bin" });
  if (!isFound || !existsSync(cwd))
    throw cannotStart(file, cwd, Object.assign(new Error(), { code: "ENOENT" }));
}

function createdFolder(store: Store): string {
  try {
    store.create();
    return store.dir;
  } catch {
    throw new SandboxUnavailable(`the store ${store.dir} cannot be written`);
  }
}

function specInside(sandbox: Sandbox, spec: RunSpec, network: SandboxRequest["network"]): RunSpec {
  const launcher = { pid: sandbox.parentPid, workDir: spec.launcher?.workDir, writer: thisWriter() };
  // Every tool of a proxied program is uncaptured, and its network is always the sandbox's own.
  const replay = spec.replay && { ...spec.replay, rerunsTools: spec.entry === "proxy" };
  return {
    ...spec,
    replay,
    isSandboxed: true,
    network,
    launcher,
    storeMount: spec.record && sandbox.store,
  };
}

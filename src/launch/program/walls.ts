import { existsSync } from "node:fs";
import { RetakeError } from "../../base/errors.ts";
import { warnOnce } from "../../base/warn.ts";
import { wordsOf } from "../../engine/kinds/process.ts";
import { LoadedTape, nameOf } from "../../engine/replay/loaded-tape.ts";
import { modeFor } from "../../engine/replay/modes.ts";
import { ToolLedger } from "../../engine/replay/tool-ledger.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { thisWriter } from "../../storage/liveness.ts";
import type { Provenance } from "../../storage/provenance.ts";
import type { Store } from "../../storage/store.ts";
import { openTapeIn } from "../../tape/linked.ts";
import { assertToolsAreCaptured } from "../actions.ts";
import type { Plan } from "../plan.ts";
import { hadPythonClient } from "../python/had-client.ts";
import { type Sandbox, type SandboxRequest, SandboxUnavailable } from "../sandbox/sandbox.ts";
import type { RunSpec, TapeRef } from "../spec.ts";
import { hasNodeTape, isAlwaysSupervised, launchedPrograms } from "../supervisor/supervisor.ts";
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
  /** The first part of the command that runs again in the sandbox, and that no tape follows. */
  uncovered?: string | undefined;
}

/** Throws where a part of the command would run with no wall at all. */
export async function wallsFor(request: Request, plan: Plan, workDir: WorkDir | undefined): Promise<Walls> {
  const { store, env = process.env, capture = false, say = warnOnce } = request;
  const { command, cwd } = plan.provenance;
  const spec: RunSpec = { ...plan.spec, controller: { pid: process.pid, workDir: workDir?.path } };
  const { record, replay, hasRealFiles } = spec;
  if (!replay || !plan.source || !workDir) return { sandbox: undefined, spec };

  assertStartable(plan.provenance, env);
  if (replay.runTools) return { sandbox: undefined, spec };
  const wall = firstWallOf(command, cwd, env);
  // Node that was recorded through the proxy is not given the preload.
  const lacksPreload = wall.startsNode && isAlwaysSupervised(spec) && !hasNodeTape(spec);
  // Nor is Python given its client on a tape of format 1.
  const lacksClient = wall.startsPython && plan.source.tape.tape.header.version === 1;
  const inCommand = wall.uncovered ?? (lacksPreload || lacksClient ? command[0] : undefined);
  const uncovered =
    inCommand ??
    launchedPrograms(spec).find((name) => !/^python/.test(name)) ??
    uncoveredAgentOf(plan.source.tape, replay.tapes, cwd, env);
  const isBesideNode = inCommand !== undefined && spec.entry !== "proxy";
  const { tape } = plan.source;
  function withoutSandbox(reason: string, remedy?: string): Walls {
    if (uncovered === undefined && replay?.mode.type === "live model")
      assertToolsAreCaptured(tape, { entry: spec.entry, run: tape.tape.header.id });
    if (uncovered === undefined) return { sandbox: undefined, spec };
    const message = `\`${uncovered}\` would really run again: Retake cannot hold back what it does, and there is no sandbox, since ${reason}`;
    const nodeOnly = isBesideNode && "name only the Node program, as `-- node agent.js`";
    const runTools =
      "pass --run-tools, with which all that it did really happens again, every finished tool too";
    const ways = [remedy, nodeOnly, runTools].filter(Boolean);
    throw new RetakeError("refused", message, { hint: `To go on, ${ways.join(", or ")}.` });
  }

  const { isModelOnly: callsOnlyModels, cut } = modeFor(replay.mode, tape);
  // Format 1 has no inferred steps, so a Node program's uncaptured tools are refused there.
  const mayRerunTools = tape.tape.header.version > 1 || (uncovered !== undefined && !isBesideNode);
  const repeatsWork = () =>
    uncovered !== undefined ||
    (mayRerunTools && new ToolLedger(tape).uncapturedTools(cut.position).length > 0);
  // A run that is meant to be real takes the sandbox only to contain what it repeats.
  if (hasRealFiles && !repeatsWork()) return { sandbox: undefined, spec };
  if (hasRealFiles && tape.tape.header.version === 1)
    return withoutSandbox("this run works on the real files, and a tape of format 1 cannot undo its changes");
  if (isSwitchedOff(env)) return withoutSandbox("RETAKE_SANDBOX is off", "unset RETAKE_SANDBOX");

  const isAllServed = () =>
    !repeatsWork() && !(hadPythonClient(tape) && tape.eventsOfType("uncaptured").length > 0);
  const network = !record ? "closed" : callsOnlyModels || !isAllServed() ? "relay" : "shared";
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
    const inside = specInside(sandbox, spec, {
      network,
      rerunsTools: mayRerunTools && network !== "shared",
    });
    return { sandbox, spec: inside, uncovered: isBesideNode ? inCommand : undefined };
  } catch (error) {
    if (!(error instanceof SandboxUnavailable)) throw error;
    const walls = withoutSandbox(error.message, "use a Linux machine that allows user namespaces");
    say(`no sandbox, since ${error.message}. Only the boundaries inside Node and Python apply.`);
    return walls;
  }
}

/** The first child of a Node process that called a model, and that has no first wall. */
function uncoveredAgentOf(
  own: LoadedTape,
  [, ...linked]: TapeRef[],
  cwd: string,
  env: NodeJS.ProcessEnv,
): string | undefined {
  const commands = [...own.agentCommands];
  for (const { path, id, parent } of linked) {
    if (parent?.step !== undefined) continue;
    const tape = openTapeIn(path, id);
    commands.push(...new LoadedTape(tape).agentCommands);
    tape.close();
  }
  const uncovered = commands.find((step) => firstWallOf(wordsOf(step), cwd, env).uncovered !== undefined);
  return uncovered && nameOf(uncovered);
}

function isSwitchedOff({ RETAKE_SANDBOX: value = "" }: NodeJS.ProcessEnv): boolean {
  if (["", "on", "off"].includes(value)) return value === "off";
  throw new RetakeError("bad_usage", `RETAKE_SANDBOX is ${JSON.stringify(value)}`, {
    hint: "Set it to on or off, or unset it.",
  });
}

/** A command that is not there is a mistake to name, and no reason to speak of walls. */
export function assertStartable({ command: [file = ""], cwd }: Provenance, env: NodeJS.ProcessEnv): void {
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

function specInside(
  sandbox: Sandbox,
  spec: RunSpec,
  { network, rerunsTools }: { network: SandboxRequest["network"]; rerunsTools: boolean },
): RunSpec {
  const controller = { pid: sandbox.parentPid, workDir: spec.controller?.workDir, writer: thisWriter() };
  const replay = spec.replay && { ...spec.replay, rerunsTools };
  return {
    ...spec,
    replay,
    isSandboxed: true,
    hasRealFiles: false,
    appliesFiles: spec.hasRealFiles,
    network,
    controller,
    storeMount: spec.record && sandbox.store,
  };
}

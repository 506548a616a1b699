// Serves a program that is not Node from the Node process above it. It is a bundle of its own, dist/serve-program.cjs,
// so that a program which starts no command never loads it.
import { writeFileSync } from "node:fs";
import { callSafely } from "../../base/warn.ts";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { beforeExitAtOnce } from "../../node/process/exit.ts";
import type { ProgramToServe, ServedProgram } from "../../node/process/family.ts";
import { unobserved } from "../../node/scope.ts";
import type { Profile } from "../../storage/profile.ts";
import { modelHostsFor } from "../profiles/profiles.ts";
import { childrenOf, killTree } from "../program/process-tree.ts";
import { openProxy } from "../proxy/proxy.ts";
import { servePython } from "../python/serve-python.ts";
import { type FilesSpec, withoutPreload } from "../spec.ts";
import type { WorkDir } from "../work-dir.ts";
import { whileBlocked } from "./blocked-thread.ts";
import { AGENT_MARKER_VARIABLE } from "./node-below.ts";

export { relayInput, takesInput } from "../terminal/relay.ts";
export { beforeBlocking } from "./blocked-thread.ts";

/** What the serving process knows of its run. */
export interface Serving {
  preload: string;
  workDir: WorkDir | undefined;
  files: FilesSpec;
  followsTape: boolean;
  /** `--proxy` was given for the recording. */
  redirectsBaseUrls: boolean;
  /** False where the Node processes that the program starts are all part of it. */
  followsNode: boolean;
  /** The run is in a sandbox with a network of its own. */
  hasOwnLoopback: boolean;
  /** The project's own profiles. */
  profiles: readonly Profile[];
}

/** A stopped replay ends the program at once, since its error handlers may have effects. */
function killChildren(): void {
  unobserved(() => childrenOf(process.pid).forEach(killTree));
}

export function serveProgram(program: ProgramToServe, serving: Serving): ServedProgram {
  const { command, cwd } = program;
  const { preload, workDir, redirectsBaseUrls, followsNode, profiles, hasOwnLoopback } = serving;
  const wall = unobserved(() => firstWallOf(command, cwd, program.env));
  const marker = followsNode && !wall.startsNode ? workDir?.newScratchPath() : undefined;
  const env = followsNode
    ? { ...program.env, ...(marker && { [AGENT_MARKER_VARIABLE]: marker }) }
    : withoutPreload(program.env, preload);

  let hasCalledModel = false;
  function onModelCall(): void {
    if (marker && !hasCalledModel)
      callSafely("the agent could not be noted", () => unobserved(() => writeFileSync(marker, "")));
    hasCalledModel = true;
  }

  beforeExitAtOnce.add(killChildren);
  const modelHosts = unobserved(() => modelHostsFor(profiles, { cwd, env }));
  const proxy = openProxy({
    scope: program.scope,
    onModelCall,
    env,
    cwd,
    command,
    redirectsBaseUrls,
    modelHosts,
    hasOwnLoopback,
    servesLeftovers: !serving.followsTape,
    workDir,
  });
  if (process.platform === "win32") return proxy;
  const python = {
    scope: program.scope,
    proxy,
    wall,
    cwd,
    hasCalledModel: () => hasCalledModel,
  };
  const { block, ...served } = unobserved(() => servePython({ ...serving, ...python }));
  const forget = whileBlocked(block);
  return {
    ...served,
    close() {
      forget();
      served.close();
    },
  };
}

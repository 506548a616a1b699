// What the preload goes on to load in a thread that is part of a run.
import { isMainThread } from "node:worker_threads";
import { messageOf } from "./base/errors.ts";
import { warnOnce } from "./base/warn.ts";
import { planOwnRecording } from "./launch/plan.ts";
import { ProcessRun } from "./launch/process/process-run.ts";
import { withoutProxy } from "./launch/proxy/env.ts";
import { joinRequestReplay } from "./launch/requests/request-replay.ts";
import { ServerRecording } from "./launch/requests/server-recording.ts";
import { LAUNCHER_VARIABLE, type Link, readSpec } from "./launch/spec.ts";
import { installFrameworkHooks } from "./node/frameworks/index.ts";
import { processScope } from "./node/scope.ts";
import { recordingStore } from "./storage/recording-store.ts";

export { startServedRun } from "./launch/supervisor/served-run.ts";

/** What the controller or the parent thread has said. */
export interface Instructions {
  /** Absent where no controller started the program. */
  specText: string | undefined;
  link: Link | undefined;
}

interface Preload {
  path: string;
  /** Whether it ran before any other module. */
  isFirst: boolean;
}

export function joinRun({ specText, link }: Instructions, { path, isFirst }: Preload): void {
  if (processScope()) return;
  const start = specText === undefined ? planOwnRun() : { spec: readSpec(specText), specText };
  if (!start) return;
  leaveProxy();
  installFrameworkHooks({ isFirst });
  const thread = { ...start, link, preload: path };
  if (joinRequestReplay(thread)) return;
  const own = new ProcessRun(thread);
  const { record, replay } = start.spec;
  const mayBeServer = record && !replay && isMainThread && !link?.isInTool && !link?.isInRequest;
  if (mayBeServer) new ServerRecording({ ...start.spec, record }, own).watch();
}

/** A process with the preload records its own requests. Through the proxy above it, they would be recorded twice. */
function leaveProxy(): void {
  const own = withoutProxy(process.env);
  for (const name of Object.keys({ ...process.env, ...own })) {
    if (own[name] === undefined) delete process.env[name];
    else if (own[name] !== process.env[name]) process.env[name] = own[name];
  }
}

/** Under `--import retake/register` nothing has been checked beforehand, and no fault may stop the program. */
function planOwnRun() {
  const launcher = process.env[LAUNCHER_VARIABLE];
  delete process.env[LAUNCHER_VARIABLE];
  try {
    const args: string[] = launcher ? JSON.parse(launcher) : process.argv.slice(1);
    const { spec, provenance } = planOwnRecording(recordingStore(), ["node", ...args], "program");
    const command = [process.execPath, ...process.execArgv, ...args];
    return { spec, specText: JSON.stringify(spec), provenance: { command, cwd: provenance.cwd } };
  } catch (error) {
    warnOnce(`${messageOf(error)}. The program carries on unrecorded.`);
    return undefined;
  }
}

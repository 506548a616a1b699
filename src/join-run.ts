// What the preload goes on to load in a thread that is part of a run.
import { messageOf } from "./base/errors.ts";
import { warnOnce } from "./base/warn.ts";
import { planRun } from "./launch/plan.ts";
import { ProcessRun } from "./launch/process/process-run.ts";
import { withoutProxy } from "./launch/proxy/env.ts";
import { type Link, readSpec } from "./launch/spec.ts";
import { installFrameworkHooks } from "./node/frameworks/index.ts";
import { processScope } from "./node/scope.ts";
import { Store } from "./storage/store.ts";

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
  new ProcessRun({ ...start, link, preload: path });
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
  const { RETAKE_NAME: name, RETAKE_TAGS: tags } = process.env;
  const args = process.argv.slice(1);
  try {
    const request = {
      store: new Store(),
      command: ["node", ...args],
      name,
      tags: tags?.split(",").filter(Boolean),
    };
    const { spec, provenance } = planRun({ ...request, action: { type: "record" } }, "program");
    const command = [process.execPath, ...process.execArgv, ...args];
    return { spec, specText: JSON.stringify(spec), provenance: { command, cwd: provenance.cwd } };
  } catch (error) {
    warnOnce(`${messageOf(error)}. The program carries on unrecorded.`);
    return undefined;
  }
}

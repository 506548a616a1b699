// The tool scheduler in the bundle of `@google/gemini-cli`. Tested on 0.72.
import { existsSync } from "node:fs";
import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import { overriding, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, definedFields, FailedResult, REASON } from "./adapter.ts";

interface Result {
  /** What the model is sent. */
  llmContent: unknown;
  returnDisplay: unknown;
  error?: { message: string };
}

interface Invocation {
  params: unknown;
  execute(options: unknown): Promise<Result>;
}

interface Request {
  name: string;
}

interface Call {
  request: Request;
  invocation?: Invocation;
}

interface Config {
  storage: { initialize(): Promise<void>; getProjectTempPlansDir(): string };
  workspaceContext: { addDirectory(path: string): void };
  _initialize(): Promise<void>;
}

const sdk = new Adapter("gemini-cli");

/** These tools change the session's state, which later requests depend on, and nothing else. */
const IN_MEMORY = new Set(["activate_skill", "enter_plan_mode", "exit_plan_mode", "update_topic"]);

/** The requests that reached their tool. */
const executed = new WeakSet<Request>();

function captured(request: Request, invocation: Invocation): Invocation {
  const { name } = request;
  const execute = (options: unknown) => {
    executed.add(request);
    const call = { name, args: invocation.params, ...(IN_MEMORY.has(name) && { replay: "run" as const }) };
    const codec = { store: storeResult, restore: restoreResult };
    return sdk.convertedTool(call, () => invocation.execute(options), codec);
  };
  return overriding(invocation, { execute });
}

function storeResult(result: Result): unknown {
  const stored = definedFields(result);
  if (result.error) throw new FailedResult(result.error.message, stored);
  return stored;
}

function restoreResult(stored: unknown): Result {
  if (isRecord(stored) && "llmContent" in stored) return stored as unknown as Result;
  const text = typeof stored === "string" ? stored : JSON.stringify(stored);
  return { llmContent: text, returnDisplay: text };
}

/** Captures `execute` only, so that validation, policies, approvals and the user's hooks happen again on replay. */
function captureTools(module: PatchedModule): void {
  type Executor = { execute(context: { call: Call }): unknown };
  wrapOnce(prototypeOf<Executor>(module, "ToolExecutor"), "execute", (execute) => {
    return function (this: Executor, context) {
      const { request, invocation } = context.call;
      const call = { ...context.call, invocation: invocation && captured(request, invocation) };
      return execute.call(this, { ...context, call });
    };
  });

  // A call that is unknown, invalid, denied or cancelled is complete without having reached its tool.
  type Scheduler = { schedule(...args: unknown[]): Promise<Call[]> };
  wrapOnce(prototypeOf<Scheduler>(module, "Scheduler"), "schedule", (schedule) => {
    return async function (this: Scheduler, ...args) {
      const completed = await schedule.apply(this, args);
      const notRun = completed.filter(({ request }) => !executed.has(request));
      sdk.account(
        notRun.map(({ request }) => request.name),
        REASON.notRun,
      );
      return completed;
    };
  });
  sdk.ready();
}

/** The prompt holds two things that Gemini CLI keeps in the home folder, where the recording itself changed them. */
function serveHomeState(module: PatchedModule): void {
  // A project's short name comes from its folder's, so a copy of the folder would get another.
  type Registry = { getShortId(path: string): Promise<string> };
  wrapOnce(prototypeOf<Registry>(module, "ProjectRegistry"), "getShortId", (getShortId) => {
    return async function (this: Registry, path) {
      const name = await getShortId.call(this, path);
      return activeRun()?.read("gemini-cli project", () => name) ?? name;
    };
  });

  // A session's folder of plans joins the workspace only if it is there at the start.
  wrapOnce(prototypeOf<Config>(module, "Config"), "_initialize", (initialize) => {
    return async function (this: Config) {
      const { storage, workspaceContext: workspace } = this;
      await storage.initialize();
      const plans = storage.getProjectTempPlansDir();
      if (activeRun()?.read("gemini-cli plans", () => existsSync(plans)) !== false)
        return initialize.call(this);
      const { addDirectory } = workspace;
      workspace.addDirectory = (path) => (path === plans ? undefined : addDirectory.call(workspace, path));
      return initialize.call(this).finally(() => Reflect.deleteProperty(workspace, "addDirectory"));
    };
  });
}

const IN_BUNDLE = { packages: ["@google/gemini-cli"], file: /^bundle\/chunk-[^/]+\.js$/ };

export const geminiCli: Patch[] = [
  {
    ...IN_BUNDLE,
    shape: [
      /const \{ tool, invocation \} = call;/,
      /= executeToolWithHooks\(invocation, toolName,/,
      // With this flag no hook builds another invocation, which would not be captured.
      /request\.originalRequestName, true\);/,
      /this\.executor = new ToolExecutor\(/,
      /async schedule\(request, signal\)/,
    ],
    names: ["ToolExecutor", "Scheduler"],
    apply: captureTools,
  },
  {
    ...IN_BUNDLE,
    shape: [
      /async getShortId\(projectPath\)/,
      /workspaceContext\.addDirectory\(plansDir\)/,
      /async _initialize\(\) \{\s+await this\.storage\.initialize\(\);/,
      /getProjectTempPlansDir\(\) \{/,
    ],
    names: ["ProjectRegistry", "Config"],
    apply: serveHomeState,
  },
];

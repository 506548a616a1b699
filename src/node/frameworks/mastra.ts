// Mastra. Tested on `@mastra/core` 1.85.

import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import { overriding, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON, type ToolCall } from "./adapter.ts";

type Suspend = (...args: unknown[]) => unknown;

interface Context {
  toolCallId?: string;
  suspend?: Suspend;
  agent?: { toolCallId?: string; suspend?: Suspend };
}

type Execute = (input: unknown, context?: Context) => unknown;

interface ToolBuilder {
  createExecute(tool: { execute?: Execute }, options: { name: string }, ...rest: unknown[]): Execute;
}

const sdk = new Adapter("mastra");
const IN_DIST = { packages: ["@mastra/core"], file: /^dist\/[^/]+\.c?js$/ };
let isPatchedOnLoad = false;

/** A tool that paused its run is stored as the arguments that it gave to `suspend`, under this key. */
const SUSPENDED = "mastraSuspended";

/** A pause is part of what the tool did, so a served step pauses the run again. */
async function captureSuspendable(call: ToolCall, suspend: Suspend, execute: (suspend: Suspend) => unknown) {
  let live: Promise<unknown> | undefined;
  const result = await sdk.tool(call, async () => {
    let suspension: unknown[] | undefined;
    live = (async () =>
      execute((...args) => {
        suspension = args;
        return suspend(...args);
      }))();
    // `suspend` throws if Mastra started the tool early, while the reply was still streaming.
    await live.catch(() => {});
    return suspension ? { [SUSPENDED]: suspension } : live;
  });
  const suspension = isRecord(result) ? result[SUSPENDED] : undefined;
  if (!Array.isArray(suspension)) return result;
  return live ?? suspend(...suspension);
}

function captureTools(module: PatchedModule): void {
  wrapOnce(prototypeOf<ToolBuilder>(module, "CoreToolBuilder"), "createExecute", (createExecute) => {
    return function (this: ToolBuilder, tool, options, ...rest) {
      const execute: Execute = (args, context) => {
        const agent = context?.agent;
        const call = { name: options.name, args, callId: agent?.toolCallId ?? context?.toolCallId };
        if (!agent?.suspend) return sdk.tool(call, () => tool.execute?.(args, context));
        return captureSuspendable(call, agent.suspend, (suspend) => {
          // Mastra keys some state by the context object, so it is changed in place.
          agent.suspend = suspend;
          return tool.execute?.(args, context);
        });
      };
      const validated = createExecute.call(this, overriding(tool, { execute }), options, ...rest);
      return async (args, context) => {
        const result = await validated(args, context);
        const isInvalid = isRecord(result) && result.error === true && "validationErrors" in result;
        if (isInvalid) sdk.account([options.name], REASON.invalid);
        return result;
      };
    };
  });
  isPatchedOnLoad = true;
  sdk.ready();
}

/** If the SDK was loaded before Retake, the tools that an agent builds for a run are wrapped in place. */
function watchAgents(module: PatchedModule): void {
  type Agent = { convertTools(...args: unknown[]): Promise<Record<string, { execute?: Execute }>> };
  wrapOnce(prototypeOf<Agent>(module, "Agent"), "convertTools", (convertTools) => {
    return async function (this: Agent, ...rest) {
      const tools = await convertTools.apply(this, rest);
      if (isPatchedOnLoad || !activeRun()) return tools;
      for (const [name, tool] of Object.entries(tools)) {
        if (!tool.execute) continue;
        wrapOnce(tool, "execute", (execute) => (args, context) => {
          const call = { name, args, callId: context?.toolCallId };
          if (!context?.suspend) return sdk.tool(call, () => execute(args, context));
          return captureSuspendable(call, context.suspend, (suspend) =>
            execute(args, { ...context, suspend }),
          );
        });
      }
      sdk.ready();
      return tools;
    };
  });
}

/** Captures tools that are workflow steps. No reply asks for them, so replay could not refuse them. */
function captureWorkflowTools(module: PatchedModule): void {
  if (!module.has("runToolEntry")) return watchEngines(module);
  type Context = { inputData: unknown; suspend: Suspend };
  type RunEntry = (entry: { toolId: string }, context: Context, ...rest: unknown[]) => unknown;
  module.replace<RunEntry>("runToolEntry", (runEntry) => (entry, context, ...rest) => {
    return captureSuspendable({ name: entry.toolId, args: context.inputData }, context.suspend, (suspend) =>
      runEntry(entry, overriding(context, { suspend }), ...rest),
    );
  });
}

/** If the SDK was loaded before Retake, each of its two engines is handed a workflow's tool in captured form. */
function watchEngines(module: PatchedModule): void {
  type Tool = { execute(input: unknown, context: { workflow: { suspend: Suspend } }): unknown };
  type Entry = { type: string; toolId: string; tool?: Tool };
  type RunEntry = (params: { entry: Entry }) => unknown;
  type Engine = { mastra?: { getTool(id: string): Tool }; executeTool: RunEntry; execute: RunEntry };

  function withCapturedTool(runEntry: RunEntry): RunEntry {
    return function (this: Engine, params) {
      const { entry } = params;
      const tool = entry.type === "tool" ? (entry.tool ?? this.mastra?.getTool(entry.toolId)) : undefined;
      if (!tool) return runEntry.call(this, params);
      const execute: Tool["execute"] = (args, context) =>
        captureSuspendable({ name: entry.toolId, args }, context.workflow.suspend, (suspend) => {
          context.workflow.suspend = suspend;
          return tool.execute(args, context);
        });
      return runEntry.call(this, { ...params, entry: { ...entry, tool: overriding(tool, { execute }) } });
    };
  }
  wrapOnce(prototypeOf<Engine>(module, "DefaultExecutionEngine"), "executeTool", withCapturedTool);
  wrapOnce(prototypeOf<Engine>(module, "StepExecutor"), "execute", withCapturedTool);
}

function accountForHeldCalls(module: PatchedModule): void {
  interface Step {
    execute(context: { inputData: { toolName: string }; suspend: Suspend }): Promise<unknown>;
  }
  module.replace<(options: unknown) => Step>("createToolCallStep", (createStep) => (options) => {
    const step = createStep(options);
    wrapOnce(step, "execute", (execute) => async (context) => {
      const names = [context.inputData.toolName];
      const suspend: Suspend = (...args) => {
        if (isRecord(args[0]) && args[0].requireToolApproval) sdk.account(names, REASON.approval);
        return context.suspend(...args);
      };
      const result = await execute.call(step, overriding(context, { suspend }));
      const error = isRecord(result) ? result.error : undefined;
      if (isRecord(error) && error.name === "ToolNotFoundError") sdk.account(names, REASON.unknown);
      return result;
    });
    return step;
  });
}

export const mastra: Patch[] = [
  {
    ...IN_DIST,
    shape: [/\bcreateExecute\(tool,\s*options,/],
    names: ["CoreToolBuilder"],
    apply: captureTools,
  },
  { ...IN_DIST, shape: [/async convertTools\(\{/], names: ["Agent"], apply: watchAgents },
  {
    ...IN_DIST,
    shape: [/async function runToolEntry\(entry,\s*ctx,/],
    names: ["runToolEntry", "DefaultExecutionEngine", "StepExecutor"],
    isRequired: true,
    apply: captureWorkflowTools,
  },
  {
    ...IN_DIST,
    shape: [/function createToolCallStep\(\{/],
    names: ["createToolCallStep"],
    apply: accountForHeldCalls,
  },
];

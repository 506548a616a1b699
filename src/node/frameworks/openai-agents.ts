// The OpenAI Agents SDK. Tested on `@openai/agents` 0.20.

import { tryParseJson } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import { overriding, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON } from "./adapter.ts";

interface Call {
  type: string;
  callId?: string;
  name: string;
  action?: unknown;
  actions?: unknown;
}

type Invoke<Input> = (input: Input, context: unknown, details?: { toolCall?: Call }) => unknown;

interface FunctionTool {
  type: string;
  name: string;
  invoke(context: unknown, input: string, details?: { toolCall?: Call }): unknown;
}

const sdk = new Adapter("openai-agents");
const packages = ["@openai/agents-core"];

/** The `invoke` of every tool whose `execute` is captured. */
const capturedInvokes = new WeakSet<object>();
const executedCalls = new WeakSet<Call>();
/** By agent: the function tools and handoffs that its model has been offered. */
const offered = new WeakMap<object, Set<string>>();
let isMakingAgentTool = false;
let isPatchedOnLoad = false;
let seesHandoffCalls = false;

/** Captures `execute`, inside the SDK's own validation, timeout and error handling. */
function captureToolFactory(module: PatchedModule): void {
  type Factory = (options: { name?: string; execute: Invoke<unknown> }) => FunctionTool;
  module.replace<Factory>("tool", (makeTool) => (options) => {
    // An agent used as a tool reports its usage and approvals to the outer run, so replay enters it again.
    const replay = isMakingAgentTool ? ({ replay: "run" } as const) : undefined;
    const execute: Invoke<unknown> = (args, context, details) => {
      const call = details?.toolCall;
      if (call) executedCalls.add(call);
      const step = { name: call?.name ?? tool.name, args, callId: call?.callId, ...replay };
      return sdk.tool(step, () => options.execute(args, context, details));
    };
    const tool = makeTool(overriding(options, { name: options.name || options.execute?.name, execute }));
    capturedInvokes.add(tool.invoke);
    return tool;
  });
}

function captureInvoke(tool: FunctionTool, invoke: FunctionTool["invoke"]): FunctionTool["invoke"] {
  return (context, input, details) => {
    const call = details?.toolCall;
    if (call) executedCalls.add(call);
    const step = { name: call?.name ?? tool.name, args: tryParseJson(input) ?? input, callId: call?.callId };
    return sdk.tool(step, () => invoke.call(tool, context, input, details));
  };
}

/** Captures tools that were written as plain objects, not made by `tool()`. */
function captureOtherTools(module: PatchedModule): void {
  type InvokeTool = (options: { tool: FunctionTool }) => unknown;
  module.replace<InvokeTool>("invokeFunctionTool", (invokeTool) => (options) => {
    const { tool } = options;
    if (capturedInvokes.has(tool.invoke)) return invokeTool(options);
    return invokeTool({ ...options, tool: overriding(tool, { invoke: captureInvoke(tool, tool.invoke) }) });
  });
}

function noteOffered(agent: object, names: string[]): void {
  offered.set(agent, new Set([...(offered.get(agent) ?? []), ...names]));
}

function watchAgents(module: PatchedModule): void {
  interface Agent {
    asTool(options: unknown): unknown;
    getAllTools(...args: unknown[]): Promise<FunctionTool[]>;
    getEnabledHandoffs(...args: unknown[]): Promise<{ toolName: string }[]>;
  }
  const prototype = prototypeOf<Agent>(module, "Agent");
  wrapOnce(prototype, "asTool", (asTool) => {
    return function (this: Agent, options) {
      isMakingAgentTool = true;
      try {
        return asTool.call(this, options);
      } finally {
        isMakingAgentTool = false;
      }
    };
  });

  // If the SDK was loaded before Retake, an agent's tools are wrapped in place.
  wrapOnce(prototype, "getAllTools", (getAllTools) => {
    return async function (this: Agent, ...args) {
      const tools = await getAllTools.apply(this, args);
      const names = tools.filter(({ type }) => type === "function").map(({ name }) => name);
      noteOffered(this, names);
      if (isPatchedOnLoad || !activeRun()) return tools;
      for (const tool of tools.filter((tool) => tool.invoke)) {
        wrapOnce(tool, "invoke", (invoke) => captureInvoke(tool, invoke));
      }
      sdk.ready();
      return tools;
    };
  });
  wrapOnce(prototype, "getEnabledHandoffs", (getHandoffs) => {
    return async function (this: Agent, ...args) {
      const handoffs = await getHandoffs.apply(this, args);
      const names = handoffs.map((handoff) => handoff.toolName);
      noteOffered(this, names);
      sdk.offer(names);
      if (!seesHandoffCalls) sdk.account(names, REASON.handoff);
      return handoffs;
    };
  });
}

/** The SDK runs, holds or refuses each call that `executeFunctionToolCalls` gets. The last two get a note. */
function accountForHeldCalls(module: PatchedModule): void {
  type Execute = (agent: unknown, runs: { toolCall: Call }[], ...rest: unknown[]) => Promise<unknown>;
  module.replace<Execute>("executeFunctionToolCalls", (execute) => async (agent, runs, ...rest) => {
    try {
      return await execute(agent, runs, ...rest);
    } finally {
      const held = runs.map((run) => run.toolCall).filter((call) => !executedCalls.has(call));
      const names = held.map((call) => call.name);
      sdk.account(names, REASON.notRun);
    }
  });
}

/** An input guardrail runs in parallel with the first model call. If it trips, that call's reply is never acted on. */
function accountForTrippedGuardrails(module: PatchedModule): void {
  type Check = (state: { _currentAgent: object }, ...rest: unknown[]) => Promise<unknown>;
  module.replace<Check>("runInputGuardrails", (check) => async (state, ...rest) => {
    try {
      return await check(state, ...rest);
    } catch (error) {
      sdk.account([...(offered.get(state._currentAgent) ?? [])], "a guardrail stopped the run");
      throw error;
    }
  });
}

type Backend = Record<string, (input: unknown, ...rest: unknown[]) => unknown>;
type BuiltInRun = { toolCall: Call } & Record<string, unknown>;

/** The model names these tools only by the type of its call, such as `shell_call`. */
function builtInName({ type }: Call): string {
  return type.replace(/_call$/, "");
}

/** The shell and patch tools hand each call to a backend that the program supplies. */
function captureBackend(
  module: PatchedModule,
  executor: string,
  toolKey: string,
  backendKey: string,
  methods: string[],
) {
  function captured(run: BuiltInRun): BuiltInRun {
    const tool = run[toolKey] as Record<string, unknown>;
    const backend = tool[backendKey] as Backend | undefined;
    if (!backend) return run;
    const members: Backend = {};
    for (const method of methods) {
      members[method] = (args, ...rest) =>
        sdk.tool({ name: builtInName(run.toolCall), args, callId: run.toolCall.callId }, () =>
          backend[method]?.(args, ...rest),
        );
    }
    return { ...run, [toolKey]: overriding(tool, { [backendKey]: overriding(backend, members) }) };
  }

  type Execute = (agent: unknown, runs: BuiltInRun[], ...rest: unknown[]) => unknown;
  module.replace<Execute>(executor, (execute) => {
    return (agent, runs, ...rest) => execute(agent, runs.map(captured), ...rest);
  });
}

function captureComputer(module: PatchedModule): void {
  type Act = (computer: unknown, call: Call, ...rest: unknown[]) => unknown;
  module.replace<Act>("_runComputerActionAndScreenshot", (act) => (computer, call, ...rest) => {
    const step = { name: builtInName(call), args: call.actions ?? call.action, callId: call.callId };
    return sdk.tool(step, () => act(computer, call, ...rest));
  });
}

function accountForHeldBuiltIns(module: PatchedModule): void {
  type Decide = (options: { approvalItem: { rawItem: Call } }) => Promise<{ status: string }>;
  module.replace<Decide>("handleToolApprovalDecision", (decide) => async (options) => {
    const decision = await decide(options);
    if (decision.status !== "approved")
      sdk.account([builtInName(options.approvalItem.rawItem)], REASON.approval);
    return decision;
  });
}

export const openaiAgents: Patch[] = [
  {
    packages,
    file: /^dist\/tool\.m?js$/,
    shape: [
      /function tool\(options\)/,
      /options\.execute\(parsed,/,
      /async function invokeFunctionTool\(args\)/,
    ],
    names: ["tool", "invokeFunctionTool"],
    apply(module) {
      captureToolFactory(module);
      captureOtherTools(module);
      isPatchedOnLoad = true;
      sdk.ready();
    },
  },
  {
    packages,
    file: /^dist\/agent\.m?js$/,
    shape: [/\basTool\(options\)/],
    names: ["Agent"],
    apply: watchAgents,
  },
  {
    packages,
    file: /^dist\/runner\/modelOutputs\.m?js$/,
    shape: [/function resolveFunctionOrHandoff\(toolCall,/],
    names: ["resolveFunctionOrHandoff"],
    apply(module) {
      type Resolve = (call: Call, ...rest: unknown[]) => { type: string };
      module.replace<Resolve>("resolveFunctionOrHandoff", (resolve) => (call, ...rest) => {
        const resolved = resolve(call, ...rest);
        if (resolved.type === "handoff") sdk.account([call.name], REASON.handoff);
        if (resolved.type === "not_found") sdk.account([call.name], REASON.unknown);
        return resolved;
      });
      seesHandoffCalls = true;
    },
  },
  {
    packages,
    file: /^dist\/runner\/toolExecution\.m?js$/,
    shape: [/async function executeFunctionToolCalls\(agent,\s*toolRuns,/],
    names: ["executeFunctionToolCalls"],
    apply: accountForHeldCalls,
  },
  {
    packages,
    file: /^dist\/runner\/guardrails\.m?js$/,
    shape: [/async function runInputGuardrails\(state,/],
    names: ["runInputGuardrails"],
    apply: accountForTrippedGuardrails,
  },
  {
    packages,
    file: /^dist\/runner\/toolExecution\.m?js$/,
    shape: [
      /shellTool\.shell\.run\(/,
      /applyPatchTool\.editor\.createFile\(/,
      /async function _runComputerActionAndScreenshot\(computer,\s*toolCall,/,
    ],
    names: [
      "executeShellActions",
      "executeApplyPatchOperations",
      "_runComputerActionAndScreenshot",
      "handleToolApprovalDecision",
    ],
    apply(module) {
      captureBackend(module, "executeShellActions", "shell", "shell", ["run"]);
      const edits = ["createFile", "updateFile", "deleteFile"];
      captureBackend(module, "executeApplyPatchOperations", "applyPatch", "editor", edits);
      captureComputer(module);
      accountForHeldBuiltIns(module);
    },
  },
];

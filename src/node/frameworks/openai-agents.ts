// The OpenAI Agents SDK. Tested on `@openai/agents` 0.20.

import { tryParseJson } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import { overriding, type Patch, prototypeOf, type Scope, wrapOnce } from "../patching/patch.ts";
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

/** The `invoke` of every tool whose `execute` is gated. */
const gatedInvokes = new WeakSet<object>();
const executedCalls = new WeakSet<Call>();
/** By agent: the function tools and handoffs that its model has been offered. */
const offered = new WeakMap<object, Set<string>>();
let isMakingAgentTool = false;
let isGatedInside = false;
let seesHandoffCalls = false;

/** Gates `execute`, inside the SDK's own validation, timeout and error handling. */
function gateToolFactory(scope: Scope): void {
  type Factory = (options: { name?: string; execute: Invoke<unknown> }) => FunctionTool;
  scope.replace<Factory>("tool", (makeTool) => (options) => {
    // An agent used as a tool reports its usage and approvals to the outer run, so replay enters it again.
    const replay = isMakingAgentTool ? ({ replay: "run" } as const) : undefined;
    const execute: Invoke<unknown> = (args, context, details) => {
      const call = details?.toolCall;
      if (call) executedCalls.add(call);
      const step = { name: call?.name ?? tool.name, args, callId: call?.callId, ...replay };
      return sdk.tool(step, () => options.execute(args, context, details));
    };
    const tool = makeTool(overriding(options, { name: options.name || options.execute?.name, execute }));
    gatedInvokes.add(tool.invoke);
    return tool;
  });
}

function gateInvoke(tool: FunctionTool, invoke: FunctionTool["invoke"]): FunctionTool["invoke"] {
  return (context, input, details) => {
    const call = details?.toolCall;
    if (call) executedCalls.add(call);
    const step = { name: call?.name ?? tool.name, args: tryParseJson(input) ?? input, callId: call?.callId };
    return sdk.tool(step, () => invoke.call(tool, context, input, details));
  };
}

/** Gates tools that were written as plain objects, not made by `tool()`. */
function gateOtherTools(scope: Scope): void {
  type InvokeTool = (options: { tool: FunctionTool }) => unknown;
  scope.replace<InvokeTool>("invokeFunctionTool", (invokeTool) => (options) => {
    const { tool } = options;
    if (gatedInvokes.has(tool.invoke)) return invokeTool(options);
    return invokeTool({ ...options, tool: overriding(tool, { invoke: gateInvoke(tool, tool.invoke) }) });
  });
}

function noteOffered(agent: object, names: string[]): void {
  offered.set(agent, new Set([...(offered.get(agent) ?? []), ...names]));
}

function watchAgents(scope: Scope): void {
  interface Agent {
    asTool(options: unknown): unknown;
    getAllTools(...args: unknown[]): Promise<FunctionTool[]>;
    getEnabledHandoffs(...args: unknown[]): Promise<{ toolName: string }[]>;
  }
  const prototype = prototypeOf<Agent>(scope, "Agent");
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

  // The way in to an SDK that was loaded before Retake: an agent's tools are gated in place.
  wrapOnce(prototype, "getAllTools", (getAllTools) => {
    return async function (this: Agent, ...args) {
      const tools = await getAllTools.apply(this, args);
      const names = tools.filter(({ type }) => type === "function").map(({ name }) => name);
      noteOffered(this, names);
      if (isGatedInside || !activeRun()) return tools;
      for (const tool of tools.filter((tool) => tool.invoke)) {
        wrapOnce(tool, "invoke", (invoke) => gateInvoke(tool, invoke));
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
      if (!seesHandoffCalls) sdk.account(names, REASON.handoff);
      return handoffs;
    };
  });
}

/** Every call that reaches this function is the SDK's: it runs it, holds it for approval, or refuses it. */
function accountForHeldCalls(scope: Scope): void {
  type Execute = (agent: unknown, runs: { toolCall: Call }[], ...rest: unknown[]) => Promise<unknown>;
  scope.replace<Execute>("executeFunctionToolCalls", (execute) => async (agent, runs, ...rest) => {
    try {
      return await execute(agent, runs, ...rest);
    } finally {
      const held = runs.map((run) => run.toolCall).filter((call) => !executedCalls.has(call));
      const names = held.map((call) => call.name);
      sdk.account(names, REASON.notRun);
    }
  });
}

/** An input guardrail runs beside the first model call. If it trips, that call's reply is never acted on. */
function accountForTrippedGuardrails(scope: Scope): void {
  type Check = (state: { _currentAgent: object }, ...rest: unknown[]) => Promise<unknown>;
  scope.replace<Check>("runInputGuardrails", (check) => async (state, ...rest) => {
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
function gateBackend(scope: Scope, executor: string, toolKey: string, backendKey: string, methods: string[]) {
  function gated(run: BuiltInRun): BuiltInRun {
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
  scope.replace<Execute>(executor, (execute) => {
    return (agent, runs, ...rest) => execute(agent, runs.map(gated), ...rest);
  });
}

function gateComputer(scope: Scope): void {
  type Act = (computer: unknown, call: Call, ...rest: unknown[]) => unknown;
  scope.replace<Act>("_runComputerActionAndScreenshot", (act) => (computer, call, ...rest) => {
    const step = { name: builtInName(call), args: call.actions ?? call.action, callId: call.callId };
    return sdk.tool(step, () => act(computer, call, ...rest));
  });
}

function accountForHeldBuiltIns(scope: Scope): void {
  type Decide = (options: { approvalItem: { rawItem: Call } }) => Promise<{ status: string }>;
  scope.replace<Decide>("handleToolApprovalDecision", (decide) => async (options) => {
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
    apply(scope) {
      gateToolFactory(scope);
      gateOtherTools(scope);
      isGatedInside = true;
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
    apply(scope) {
      type Resolve = (call: Call, ...rest: unknown[]) => { type: string };
      scope.replace<Resolve>("resolveFunctionOrHandoff", (resolve) => (call, ...rest) => {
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
    apply(scope) {
      gateBackend(scope, "executeShellActions", "shell", "shell", ["run"]);
      const edits = ["createFile", "updateFile", "deleteFile"];
      gateBackend(scope, "executeApplyPatchOperations", "applyPatch", "editor", edits);
      gateComputer(scope);
      accountForHeldBuiltIns(scope);
    },
  },
];

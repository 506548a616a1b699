// Google's Agent Development Kit. Tested on `@google/adk` 2.0.
import { messageOf } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, definedFields, FailedResult, REASON } from "./adapter.ts";

type Fields = Record<string, unknown>;

interface Actions {
  stateDelta: Fields;
  artifactDelta: Fields;
  /** Keyed by call id, as is the next. */
  requestedAuthConfigs: Fields;
  requestedToolConfirmations: Fields;
  skipSummarization?: boolean;
  transferToAgent?: string;
  escalate?: boolean;
}

interface ArtifactService {
  /** Set on a service that is scoped to one session. */
  delegate?: ArtifactService;
  /** Set on the service of an agent that runs as a tool. */
  getArtifactService?(): ArtifactService;
}

interface Context {
  functionCallId?: string;
  actions: Actions;
  state: { update(delta: Fields): void };
  invocationContext: { artifactService?: ArtifactService };
  loadArtifact(name: string): Promise<unknown>;
  saveArtifact(name: string, artifact: unknown): Promise<number>;
}

interface Tool {
  name: string;
  runAsync(request: { args: unknown; toolContext?: Context }): Promise<unknown>;
}

interface FunctionTool extends Tool {
  execute(args: unknown, context?: Context): unknown;
}

/** What a tool changed through its context. ADK acts on these, so a served step must make them again. */
type Changes = Partial<Pick<Actions, "stateDelta" | "artifactDelta" | (typeof FLAGS)[number]>> & {
  credential?: unknown;
  confirmation?: unknown;
  /** The content of saved artifacts, if they were kept in memory. */
  artifacts?: Fields;
};

type Outcome = ({ result?: unknown } | { error: unknown }) & { [CHANGES]?: Changes };

const CHANGES = "adk:changes";
const FLAGS = ["skipSummarization", "transferToAgent", "escalate"] as const;
const AGENT_TOOL = Symbol.for("google.adk.agentTool");
const OUTPUT_TOOL = "set_model_response";

const sdk = new Adapter("google-adk");
const inBuild = (path: string) => ({
  packages: ["@google/adk"],
  file: new RegExp(`^dist/(esm|cjs)/${path}\\.js$`),
});

/** The contexts of the calls that are steps. ADK makes one context for each call. */
const steps = new WeakSet<Context>();

async function runAsStep(tool: Tool, args: unknown, context: Context | undefined, run: () => unknown) {
  if (!context?.actions) return sdk.tool({ name: tool.name, args }, run);
  // A tool that overrides `runAsync` and calls the inherited method is one step.
  if (steps.has(context)) return run();
  steps.add(context);

  // ADK makes up a random id for a call that the model gave none.
  const callId = context.functionCallId?.startsWith("adk-") ? undefined : context.functionCallId;
  // An agent used as a tool keeps a session between calls, so replay enters it again.
  const call = { name: tool.name, args, callId, ...(AGENT_TOOL in tool && { replay: "run" as const }) };
  const outcome = await sdk.convertedTool(call, () => watchChanges(context, run), {
    store: storeOutcome,
    restore: (stored) => restoreOutcome(stored, context),
  });
  if ("error" in outcome) throw outcome.error;
  return outcome.result;
}

async function watchChanges(context: Context, run: () => unknown): Promise<Outcome> {
  const { actions, functionCallId = "" } = context;
  // Callbacks may have made changes already, and they make them again on replay.
  const before = {
    ...actions,
    stateDelta: { ...actions.stateDelta },
    artifactDelta: { ...actions.artifactDelta },
  };
  let outcome: Outcome;
  try {
    outcome = { result: await run() };
  } catch (error) {
    outcome = { error };
  }

  const artifactDelta = changedFields(before.artifactDelta, actions.artifactDelta);
  const changes = definedFields({
    ...changedFields(before, { ...actions }, FLAGS),
    stateDelta: changedFields(before.stateDelta, actions.stateDelta),
    credential: actions.requestedAuthConfigs[functionCallId],
    confirmation: actions.requestedToolConfirmations[functionCallId],
    artifactDelta,
    artifacts: artifactDelta && (await loadFromMemory(context, Object.keys(artifactDelta))),
  });
  return Object.keys(changes).length > 0 ? { ...outcome, [CHANGES]: changes } : outcome;
}

function changedFields(before: Fields, after: Fields, keys: readonly string[] = Object.keys(after)) {
  const changed = keys.filter((key) => key in before !== key in after || before[key] !== after[key]);
  return changed.length > 0 ? Object.fromEntries(changed.map((key) => [key, after[key]])) : undefined;
}

async function loadFromMemory(context: Context, names: string[]): Promise<Fields | undefined> {
  if (!isInMemory(context.invocationContext.artifactService)) return undefined;
  return Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, await context.loadArtifact(name)])),
  );
}

/** Saving an artifact again is safe only if that writes to no disk or bucket. */
function isInMemory(service: ArtifactService | undefined): boolean {
  const inner = service?.delegate ?? service?.getArtifactService?.();
  return inner ? isInMemory(inner) : service?.constructor.name === "InMemoryArtifactService";
}

/** A call that changed nothing is stored as what it returned or threw. */
function storeOutcome(outcome: Outcome): unknown {
  if (!("error" in outcome)) return outcome[CHANGES] ? definedFields(outcome) : outcome.result;
  const { error } = outcome;
  throw outcome[CHANGES]
    ? new FailedResult(error instanceof Error ? error : messageOf(error), outcome)
    : error;
}

async function restoreOutcome(stored: unknown, context: Context): Promise<Outcome> {
  if (!isRecord(stored) || !(CHANGES in stored)) return { result: stored };
  const { actions, functionCallId = "" } = context;
  const { stateDelta, credential, confirmation, artifactDelta, artifacts, ...flags } = stored[
    CHANGES
  ] as Changes;
  Object.assign(actions, flags);
  if (stateDelta) context.state.update(stateDelta);
  if (credential) actions.requestedAuthConfigs[functionCallId] = credential;
  if (confirmation) actions.requestedToolConfirmations[functionCallId] = confirmation;
  if (isInMemory(context.invocationContext.artifactService)) {
    for (const [name, artifact] of Object.entries(artifacts ?? {}))
      await context.saveArtifact(name, artifact);
  }
  Object.assign(actions.artifactDelta, artifactDelta);
  return stored as Outcome;
}

/** Captures `execute` only, so that validation and confirmation run again on replay. */
function captureFunctionTools(module: PatchedModule): void {
  wrapOnce(prototypeOf<FunctionTool>(module, "FunctionTool"), "runAsync", (runAsync) => {
    return async function (this: FunctionTool, request) {
      const isCaptured = wrapOnce(this, "execute", (execute) => (args, context) => {
        return runAsStep(this, args, context, () => execute.call(this, args, context));
      });
      let reason: string = REASON.invalid;
      try {
        const result = await runAsync.call(this, request);
        reason = REASON.approval;
        return result;
      } finally {
        const { toolContext } = request;
        if (isCaptured && toolContext && !steps.has(toolContext)) sdk.account([this.name], reason);
      }
    };
  });
}

/**
 * ADK passes every tool to its plugins before running it, which gives a place to wrap tools of any class. The
 * `runAsync` of a `FunctionTool` is already wrapped, so `wrapOnce` leaves it alone.
 */
function captureOtherTools(module: PatchedModule): void {
  type Plugins = { runBeforeToolCallback(event: { tool: Tool }): unknown };
  wrapOnce(prototypeOf<Plugins>(module, "PluginManager"), "runBeforeToolCallback", (notify) => {
    return function (this: Plugins, event) {
      const { tool } = event;
      wrapOnce(tool, "runAsync", (runAsync) => (request) => {
        return runAsStep(tool, request.args, request.toolContext, () => runAsync.call(tool, request));
      });
      return notify.call(this, event);
    };
  });
}

/**
 * The output tool replaces every call of its reply. An unknown tool ends the run at that call, unless ADK is set to
 * hand calls to the program, which may then run any of them itself.
 */
function accountForDroppedCalls(module: PatchedModule): void {
  type Reply = { content?: { parts?: { functionCall?: { name: string } }[] } };
  type Invocation = { runConfig?: { pauseOnToolCalls?: boolean } };
  type Agent = {
    postprocess(
      context: Invocation,
      request: { toolsDict: Fields },
      reply: Reply,
      ...rest: unknown[]
    ): unknown;
  };
  wrapOnce(prototypeOf<Agent>(module, "LlmAgent"), "postprocess", (postprocess) => {
    return function (this: Agent, context, request, reply, ...rest) {
      const names = reply.content?.parts?.flatMap((part) => part.functionCall?.name ?? []) ?? [];
      const unknown = names.findIndex((name) => !(name in request.toolsDict));
      if (names.includes(OUTPUT_TOOL)) sdk.account(names, REASON.output);
      else if (unknown >= 0 && !context.runConfig?.pauseOnToolCalls)
        sdk.account(names.slice(unknown), REASON.unknown);
      return postprocess.call(this, context, request, reply, ...rest);
    };
  });
}

/** Tools are captured only if the plugin manager was patched and the code that runs tools still calls it. */
const pending = new Set(["plugins", "caller"]);

function confirm(part: string): void {
  pending.delete(part);
  if (pending.size === 0) sdk.ready();
}

export const googleAdk: Patch[] = [
  {
    ...inBuild("tools/function_tool"),
    shape: [/this\.execute\(validatedArgs,\s*req\.toolContext\)/],
    names: ["FunctionTool"],
    isRequired: true,
    apply: captureFunctionTools,
  },
  {
    ...inBuild("plugins/plugin_manager"),
    shape: [/async runBeforeToolCallback\(\{\s*tool,/],
    names: ["PluginManager"],
    apply(module) {
      captureOtherTools(module);
      confirm("plugins");
    },
  },
  {
    ...inBuild("agents/functions"),
    shape: [
      /pluginManager\.runBeforeToolCallback\(\{\s*tool,/,
      /tool\.runAsync\(\{\s*args,\s*toolContext\s*\}\)/,
    ],
    names: [],
    apply: () => confirm("caller"),
  },
  {
    ...inBuild("agents/llm_agent"),
    shape: [/async \*postprocess\(invocationContext,\s*llmRequest,\s*llmResponse,/],
    names: ["LlmAgent"],
    apply: accountForDroppedCalls,
  },
];

// The agent loop of pi, in `@earendil-works/pi-agent-core` and in the bundled CLI. Tested on 1.11.
import { PassThrough } from "node:stream";
import { isRecord } from "../../base/json.ts";
import { activeRun } from "../../sdk/host.ts";
import { overriding, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, definedFields, FailedResult, REASON } from "./adapter.ts";

interface Result {
  content?: { type: string; text?: string }[];
  details?: unknown;
  isError?: boolean;
}

type OnUpdate = (partial: Result) => void;

interface Tool {
  name: string;
  description?: string;
  execute(callId: string, args: unknown, signal?: AbortSignal, onUpdate?: OnUpdate): Promise<Result>;
}

interface Call {
  type: string;
  name: string;
}

const sdk = new Adapter("pi");
const IN_LOOP = {
  packages: ["@earendil-works/pi-agent-core", "@earendil-works/pi-coding-agent"],
  file: /^dist\/(agent-loop|bundle\/chunks\/chunk-[^/]+)\.js$/,
};
const TEXT = "pi:text";
let isPatchedOnLoad = false;

/** pi's shell tools resend their whole output ten times a second, which is too much to record. */
const SHELLS = ["bash", "powershell"];

/** pi's own search only changes memory: it activates the tools that it finds for the next request. */
function isToolSearch({ name, description }: Tool): boolean {
  return name === "tool_search" && description?.startsWith("# Tool discovery") === true;
}

function captureExecute(tool: Tool, execute: Tool["execute"]): Tool["execute"] {
  return async (callId, args, signal, onUpdate) => {
    const run = (report?: OnUpdate) => execute.call(tool, callId, args, signal, report);
    const call = { name: tool.name, args, callId, ...(isToolSearch(tool) && { replay: "run" as const }) };
    const codec = { store: storeResult, restore: restoreResult };
    if (SHELLS.includes(tool.name) || !activeRun())
      return sdk.convertedTool(call, () => run(onUpdate), codec);

    const updates = sdk.streamingTool(call, () => yieldUpdates(run), codec, { ...codec, store: compact });
    for (let next = await updates.next(); ; next = await updates.next()) {
      if (next.done) return next.value;
      onUpdate?.(next.value);
    }
  };
}

/** Turns a tool's update callback into a generator, so that the step records each update in order. */
async function* yieldUpdates(run: (report: OnUpdate) => Promise<Result>): AsyncGenerator<Result, Result> {
  const updates = new PassThrough({ objectMode: true });
  // pi ignores the updates that come after the result.
  const result = (async () => run((partial) => updates.writable && updates.write({ partial })))();
  const end = () => updates.end();
  result.then(end, end);
  for await (const { partial } of updates) yield partial;
  return await result;
}

function storeResult(result: Result): unknown {
  if (result?.isError !== true) return compact(result);
  throw new FailedResult(
    (result.content ?? []).flatMap(({ text }) => text ?? []).join("\n"),
    compact(result),
  );
}

/** Content that is one text block is stored as its text, under `TEXT` if the result has other fields. */
function compact(result: Result): unknown {
  if (result == null) return undefined;
  // pi allows a result without content, and `restoreResult` needs it to tell a result from a bare value.
  const { content, ...others } = isRecord(result) ? (result as Result) : {};
  const fields = definedFields(others);
  const [only, second] = content ?? [];
  const isText = only?.type === "text" && Object.keys(only).length === 2 && !second;
  if (!isText) return { content: content ?? [], ...fields };
  return Object.keys(fields).length === 0 ? only.text : { [TEXT]: only.text, ...fields };
}

function restoreResult(stored: unknown): Result {
  if (stored === undefined || (isRecord(stored) && Array.isArray(stored.content))) return stored as Result;
  const { [TEXT]: value, ...fields } = isRecord(stored) && TEXT in stored ? stored : { [TEXT]: stored };
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return { content: [{ type: "text", text }], ...fields };
}

/** Captures `execute` only, so that validation and the before and after hooks run again on replay. */
function captureTools(module: PatchedModule): void {
  type Execute = (prepared: { tool: Tool }, ...rest: unknown[]) => unknown;
  module.replace<Execute>("executePreparedToolCall", (executePrepared) => (prepared, ...rest) => {
    const execute = captureExecute(prepared.tool, prepared.tool.execute);
    return executePrepared({ ...prepared, tool: overriding(prepared.tool, { execute }) }, ...rest);
  });
  isPatchedOnLoad = true;
  sdk.ready();
}

function accountForCallsNotRun(module: PatchedModule): void {
  // An outcome has no duration if the call was unknown, invalid, blocked, cut off or aborted before it started.
  type EmitEnd = (outcome: { toolCall: Call; durationMs?: number }, ...rest: unknown[]) => unknown;
  module.replace<EmitEnd>("emitToolExecutionEnd", (emitEnd) => (outcome, ...rest) => {
    if (outcome.durationMs === undefined) sdk.account([outcome.toolCall.name], REASON.notRun);
    return emitEnd(outcome, ...rest);
  });

  type Stream = (...args: unknown[]) => Promise<{ stopReason: string; content: Call[] }>;
  module.replace<Stream>("streamAssistantResponse", (stream) => async (...args) => {
    const reply = await stream(...args);
    if (reply.stopReason === "error" || reply.stopReason === "aborted") {
      const names = reply.content.filter(({ type }) => type === "toolCall").map(({ name }) => name);
      sdk.account(names, REASON.notRun);
    }
    return reply;
  });
}

/** If pi was loaded before Retake, its loop cannot be patched, so an agent's tools are wrapped in place. */
function captureAgentTools(module: PatchedModule): void {
  type Agent = { createContextSnapshot(): { tools: Tool[] } };
  wrapOnce(prototypeOf<Agent>(module, "Agent"), "createContextSnapshot", (createSnapshot) => {
    return function (this: Agent) {
      const snapshot = createSnapshot.call(this);
      if (isPatchedOnLoad || !activeRun()) return snapshot;
      for (const tool of snapshot.tools)
        wrapOnce(tool, "execute", (execute) => captureExecute(tool, execute));
      sdk.ready();
      return snapshot;
    };
  });
}

export const pi: Patch[] = [
  {
    ...IN_LOOP,
    shape: [
      /async function executePreparedToolCall\(prepared,/,
      /prepared\.tool\.execute\(prepared\.toolCall\.id,\s*prepared\.args,\s*signal,/,
    ],
    names: ["executePreparedToolCall"],
    apply: captureTools,
  },
  {
    ...IN_LOOP,
    shape: [/async function emitToolExecutionEnd\(finalized,/, /durationMs:\s*executed\.durationMs/],
    names: ["emitToolExecutionEnd", "streamAssistantResponse"],
    apply: accountForCallsNotRun,
  },
  {
    packages: ["@earendil-works/pi-agent-core"],
    file: /^dist\/agent\.js$/,
    shape: [/\bcreateContextSnapshot\(\)\s*\{/],
    names: ["Agent"],
    apply: captureAgentTools,
  },
];

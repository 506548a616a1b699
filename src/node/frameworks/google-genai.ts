// Automatic function calling in `@google/genai`. Tested on 2.32 and 3.6.
import { isRecord } from "../../base/json.ts";
import { type Patch, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, REASON } from "./adapter.ts";
import { mcpSdk } from "./mcp.ts";

interface Call {
  id?: string;
  name: string;
  args?: unknown;
}

interface Part {
  functionCall?: Call;
  functionResponse?: { id?: string; name?: string; response?: unknown };
}

interface Tool {
  callTool?(calls: Call[]): Promise<Part[]>;
  functionDeclarations?: { name: string }[];
}

interface Params {
  config?: { tools?: Tool[] };
}

type Chunk = { candidates?: { content?: { parts?: Part[] } }[] };

interface Models {
  processParamsMaybeAddMcpUsage(params: Params): Promise<Params>;
  processAfcStream(params: Params): Promise<AsyncGenerator<Chunk>>;
}

const sdk = new Adapter("google-genai");

/** By callable tool: the functions that it declared, and all the functions that the request offered. */
const declared = new WeakMap<Tool, { own: string[]; offered: string[] }>();
const answered = new WeakSet<Call>();

/** `mcpToTool` makes one request per call, and the MCP adapter makes a step of each. */
const isMcp = (tool: Tool) => tool.constructor?.name === "McpCallableTool";

function captureCallables(tools: Tool[], declarations: Tool[]): void {
  const names = declarations.map((tool) => tool.functionDeclarations?.map(({ name }) => name) ?? []);
  tools.forEach((tool, index) => {
    if (typeof tool.callTool !== "function") return;
    declared.set(tool, { own: names[index] ?? [], offered: names.flat() });
    wrapOnce(tool, "callTool", (callTool) => (calls) => answer(tool, calls, callTool.bind(tool)));
  });
}

/** The SDK gives every callable tool all the calls of a reply, including calls to other tools' functions. */
async function answer(tool: Tool, calls: Call[], callTool: (calls: Call[]) => Promise<Part[]>) {
  const { own = [], offered = [] } = declared.get(tool) ?? {};
  for (const call of calls) answered.add(call);
  const names = calls.map((call) => call.name);
  const unknown = names.filter((name) => !offered.includes(name));
  sdk.account(unknown, REASON.unknown);

  if (isMcp(tool)) return callTool(calls);
  const owned = calls.filter((call) => own.includes(call.name));
  if (owned.length === 0) return sdk.effect({ name: "callTool", args: names }, () => callTool(calls));
  return stepPerCall(owned, (live) =>
    callTool(calls.filter((call) => live.includes(call) || !owned.includes(call))),
  );
}

/** Makes a step of each call. The calls that are not served still reach the tool in one batch. */
async function stepPerCall(calls: Call[], callTool: (live: Call[]) => Promise<Part[]>): Promise<Part[]> {
  const live: Call[] = [];
  const undecided = new Set(calls);
  let allDecided = () => {};
  const decided = new Promise<void>((resolve) => {
    allDecided = resolve;
  });
  function decide(call: Call): void {
    undecided.delete(call);
    if (undecided.size === 0) allDecided();
  }

  let batch: Promise<Part[]> | undefined;
  async function joinBatch(call: Call): Promise<Part[]> {
    live.push(call);
    decide(call);
    batch ??= decided.then(() => callTool(live));
    const inOrder = () => calls.filter((each) => live.includes(each));
    return shareOf(call, await batch, inOrder());
  }

  const results = calls.map(async (call) => {
    try {
      const step = { name: call.name, args: call.args, callId: call.id };
      const restore = (result: unknown) => asParts(call, result);
      return await sdk.convertedTool(step, () => joinBatch(call), { restore });
    } finally {
      decide(call);
    }
  });
  return (await Promise.all(results)).flat();
}

/** One call's parts. If the parts do not match the calls one to one, the first call takes them all, in order. */
function shareOf(call: Call, parts: Part[], calls: Call[]): Part[] {
  const index = calls.indexOf(call);
  const linesUp = calls.every((each, at) => parts[at]?.functionResponse?.name === each.name);
  if (linesUp && parts.length === calls.length) return parts.slice(index, index + 1);
  return index === 0 ? parts : [];
}

function asParts({ id, name }: Call, result: unknown): Part[] {
  const isParts =
    Array.isArray(result) && (result.length === 0 || result.some((part) => part?.functionResponse));
  if (isParts) return result;
  return [{ functionResponse: { id, name, response: isRecord(result) ? result : { output: result } } }];
}

/** A stream ends with calls unanswered at its limit of remote calls, or on a tool that it does not have. */
async function* accountForUnanswered(stream: AsyncGenerator<Chunk>, tools: Tool[]): AsyncGenerator<Chunk> {
  const calls: Call[] = [];
  try {
    for await (const chunk of stream) {
      calls.push(...(chunk.candidates?.[0]?.content?.parts ?? []).flatMap((part) => part.functionCall ?? []));
      yield chunk;
    }
  } finally {
    const names = calls.filter((call) => !answered.has(call)).map((call) => call.name);
    if (mcpSdk.isReady || !tools.some(isMcp)) sdk.account(names, REASON.notRun);
  }
}

export const googleGenai: Patch[] = [
  {
    packages: ["@google/genai"],
    file: /^dist\/(node\/)?index\.[cm]js$/,
    shape: [/async processParamsMaybeAddMcpUsage\(params\)/, /async processAfcStream\(params\)/],
    names: ["Models"],
    apply(module) {
      const prototype = prototypeOf<Models>(module, "Models");
      wrapOnce(prototype, "processParamsMaybeAddMcpUsage", (prepare) => {
        return async function (this: Models, params) {
          const prepared = await prepare.call(this, params);
          captureCallables(params.config?.tools ?? [], prepared.config?.tools ?? []);
          return prepared;
        };
      });
      wrapOnce(prototype, "processAfcStream", (start) => {
        return async function (this: Models, params) {
          const stream = await start.call(this, params);
          const tools = params.config?.tools ?? [];
          return tools.some((tool) => tool.callTool) ? accountForUnanswered(stream, tools) : stream;
        };
      });
      sdk.ready();
    },
  },
];

import { basename } from "node:path";
import {
  countOf,
  fieldsOf,
  jsonOf,
  linkedMedia,
  reasoningParts,
  stringOf,
  textParts,
} from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import { type FinishReason, type Part, toolCallsOf, type Usage } from "../../tape/messages.ts";
import { type Answer, addSubAgentStep, Conversation } from "../conversation.ts";
import type { Companions, Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { RunBuilder } from "../run-builder.ts";
import { countsIn, identityOf, loggedUsage, metaOf, priceOf, timeOf, withParts } from "../values.ts";
import {
  databaseSessions,
  exportedSession,
  type SavedMessage,
  type Session,
  storedSession,
} from "./sources.ts";

const SQLITE_MAGIC = "SQLite format 3";
const FINISH_REASONS = new Map<unknown, FinishReason>([
  ["stop", "stop"],
  ["length", "length"],
  ["tool-calls", "tool_calls"],
  ["content-filter", "content_filter"],
  ["error", "error"],
]);

/** OpenCode's database, the session files of its older versions, and the output of `opencode export`. */
export const openCode: Importer = {
  name: "opencode",
  companionPath: /[\\/](?:msg|prt)_\w+\.json$/,
  detect(input) {
    // Other programs' databases are left unopened.
    if (isDatabase(input)) return /opencode/i.test(basename(input.label));
    const { firstItem: file } = input;
    return (file?.has("messages") ? file.get("info") : file)?.has("id", "projectID", "time") ?? false;
  },

  *read(input, companions) {
    for (const session of sessionsOf(input, companions)) {
      const { id, title, directory, version, parentID } = session.info;
      if (typeof id !== "string") throw input.error('a session needs an "id"');
      yield {
        identity: id,
        revision: session.revision,
        name: stringOf(title) || null,
        meta: metaOf({ sessionId: id, parentSessionId: parentID, cwd: directory, version }),
        async build(run) {
          await readSession(run, session, () => undefined);
          run.lack("the system prompt");
          run.lack("tool definitions");
        },
      };
    }
  },
};

function isDatabase({ bytes }: Input): boolean {
  return bytes.read(0, SQLITE_MAGIC.length).toString() === SQLITE_MAGIC;
}

function* sessionsOf(input: Input, companions: Companions): Generator<Session> {
  if (isDatabase(input)) return yield* databaseSessions(input);
  for (const file of input.items()) {
    yield file.has("messages")
      ? exportedSession(file)
      : storedSession(input, file.object("a session"), companions);
  }
}

/** `parentAt` gives the step that the session ran in, from the time of its first message. */
async function readSession(
  run: RunBuilder,
  session: Session,
  parentAt: (at: number | undefined) => number | undefined,
): Promise<void> {
  const children = new Map(session.children.map((child) => [child.info.id, child]));
  let conversation: Conversation | undefined;
  for await (const message of session.messages()) {
    const { info } = message;
    const at = timeOf(fieldsOf(info.time).created);
    conversation ??= new Conversation(run, parentAt(at));
    if (info.role === "user") {
      const parts = message.parts.flatMap(partsOf);
      if (parts.length > 0) conversation.add({ role: "user", parts }, at);
      continue;
    }

    conversation.provider = stringOf(info.providerID) || undefined;
    for (const [index, step] of stepsOf(message).entries()) {
      const answer = answerOf(step, index);
      conversation.modelCall(answer);
      for (const tool of step.parts.filter(({ type }) => type === "tool")) {
        const { status, output, error, time, metadata } = fieldsOf(tool.state);
        const { start, end } = fieldsOf(time);
        const [call] = toolCallsOf(partsOf(tool));
        if (!call) continue;
        const n = conversation.startCall(call, { at: timeOf(start) ?? answer.at });

        const childId = tool.tool === "task" ? fieldsOf(metadata).sessionId : undefined;
        const child = children.get(childId);
        children.delete(childId);
        if (child) await readSession(run, child, () => n);
        else if (childId && !session.children.some(({ info }) => info.id === childId))
          run.lack("the logs of some sub-agents");

        if (status !== "completed" && status !== "error") continue;
        conversation.addResult(call.id, jsonOf(output ?? error), {
          isError: status === "error",
          at: timeOf(end),
        });
      }
      const isSummary = info.summary === true && !info.error;
      if (isSummary)
        conversation.compact([{ role: "assistant", parts: answer.reply.parts ?? [] }], answer.at);
    }
  }
  conversation?.end();
  for (const [id, child] of children)
    await readSession(run, child, (at) => addSubAgentStep(run, stringOf(id), at));
}

/** Older versions keep several model calls in one message. Each ends in a `step-finish` part, with its own usage. */
function stepsOf({ info, parts }: SavedMessage): SavedMessage[] {
  const steps: SavedMessage[] = [];
  let pending: Fields[] = [];
  for (const part of parts) {
    pending.push(part);
    if (part.type !== "step-finish") continue;
    const { tokens, cost, reason: finish = info.finish } = part;
    steps.push({ info: { ...info, tokens, cost, finish, error: undefined }, parts: pending });
    pending = [];
  }
  const last = steps.at(-1);
  if (!last) return [{ info, parts }];
  const isAnotherStarted = pending.some(({ type }) => type === "step-start");
  if (isAnotherStarted)
    return [...steps, { info: { ...info, tokens: undefined, cost: undefined }, parts: pending }];
  last.parts.push(...pending);
  last.info.error = info.error;
  return steps;
}

function answerOf({ info, parts }: SavedMessage, index: number): Answer {
  const { created, completed } = fieldsOf(info.time);
  const failure = fieldsOf(info.error);
  const isAborted = failure.name === "MessageAbortedError";
  const error = { name: stringOf(failure.name), message: stringOf(fieldsOf(failure.data).message) };
  // A message is completed only after its tools are, so the reply ends when the first of them starts.
  const firstTool = parts.find(({ type }) => type === "tool");
  const usage = usageIn(info);
  const replyParts = parts.flatMap(partsOf);
  return {
    // A fork gives its copies new ids, and keeps their times.
    key: identityOf(created, index, info.modelID, usage, replyParts[0]),
    reply: {
      model: stringOf(info.modelID) || null,
      parts: replyParts,
      finishReason: FINISH_REASONS.get(info.finish) ?? null,
      usage,
    },
    error: info.error && !isAborted ? error : undefined,
    exchange: { httpStatus: countOf(fieldsOf(failure.data).statusCode) || undefined },
    outcome: isAborted ? "aborted" : undefined,
    isOpen: completed === undefined && !usage && !info.error && replyParts.length === 0,
    costUsd: priceOf(info.cost),
    startedAt: index === 0 ? timeOf(created) : undefined,
    at: timeOf(fieldsOf(fieldsOf(firstTool?.state).time).start ?? completed),
  };
}

/**
 * Cached tokens are apart from `input`. Reasoning is apart from `output` too, except in older versions, which the
 * total shows. Where there is no total, the reasoning is inside the output if it fits there, unless the model is Google's.
 */
function usageIn({ tokens, providerID }: Fields): Usage | null {
  const counts = countsIn(tokens);
  const cache = fieldsOf(counts.cache);
  const [output, reasoning] = [countOf(counts.output), countOf(counts.reasoning)];
  const inputTokens = withParts(counts.input, cache.read, cache.write);
  const isInside = counts.total
    ? counts.total === countOf(inputTokens) + output
    : reasoning <= output && !stringOf(providerID).startsWith("google");
  return loggedUsage({
    inputTokens,
    outputTokens: withParts(counts.output, isInside ? 0 : reasoning),
    cacheReadTokens: cache.read,
    cacheWriteTokens: cache.write,
    reasoningTokens: reasoning,
  });
}

/** The other kinds of part, such as snapshots and patches, are never sent to the model. */
function partsOf(part: Fields): Part[] {
  if (part.type === "text") return part.ignored === true ? [] : textParts(part.text);
  if (part.type === "reasoning") return reasoningParts(part.text);
  if (part.type === "subtask") return textParts(part.prompt);
  if (part.type === "file") return [linkedMedia(part.url, part.mime)];
  if (part.type !== "tool") return [];
  const args = jsonOf(fieldsOf(part.state).input ?? {});
  return [{ type: "tool_call", id: stringOf(part.callID), name: stringOf(part.tool), args }];
}

import { isRecord } from "../../base/json.ts";
import { countOf, fieldsOf, recordsOf, stringOf, textParts } from "../../providers/fields.ts";
import { messageOf } from "../../providers/memo.ts";
import { anthropicParts } from "../../providers/protocols/anthropic-messages.ts";
import type { Fields } from "../../providers/types.ts";
import type { Message, ModelReply } from "../../tape/messages.ts";
import { readResponse } from "../chat.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { countsIn, identityOf, metaOf, priceOf, timeOf } from "../values.ts";

/** A provider's ids are longer. A gateway that numbers its responses gives the same short id to many. */
const UNIQUE_ID_LENGTH = 16;

/** A user's line, a system line, or all the lines of one model response. */
export interface Entry {
  type: "user" | "assistant" | "system";
  spans: JsonSpan[];
  /** The inline sub-agent that it belongs to; "" for the file's own agent. */
  thread: string;
  /** Set where the user went back and asked again: the entry that this one really follows. */
  after?: Entry | undefined;
  isReturnedTo?: true;
}

/** The result of a first pass over a log. It holds offsets and not content, to keep memory small. */
export interface LogIndex {
  entries: Entry[];
  /** The fields of the first line with a message. */
  opening: Fields | undefined;
  /** Taken from the last line, because a resumed session starts with lines copied from the previous one. */
  sessionId: string;
  title: string;
  /** Sub-agent ids, by the id of the tool call that started each. */
  agentOfCall: Map<string, string>;
}

export function indexLog(input: Input): LogIndex {
  const index: LogIndex = {
    entries: [],
    opening: undefined,
    sessionId: "",
    title: "",
    agentOfCall: new Map(),
  };
  const responses = new Map<string, Entry>();
  const entryOfLine = new Map<unknown, Entry | undefined>();
  let latest: Entry | undefined;

  for (const span of input.items()) {
    const line = span.object("a log line");
    const { uuid } = line;
    const role = isQueuedPrompt(line) ? "user" : fieldsOf(line.message).role;
    // Lines of unknown types are skipped, but never one that holds a message.
    const type = role === "user" || role === "assistant" ? role : line.type;
    if (typeof type !== "string") throw span.error('a log line needs a "type"');
    if (typeof uuid === "string" && entryOfLine.has(uuid)) continue;
    index.title = stringOf(line.customTitle) || index.title || stringOf(line.aiTitle);
    noteAgent(line, index.agentOfCall);

    const parent = entryOfLine.get(line.parentUuid);
    let entry = parent;
    if (type === "user" || type === "assistant" || type === "system") {
      if (type !== "system" && !isQueuedPrompt(line)) {
        if (!isRecord(line.message)) throw span.error(`a ${type} line needs a "message" object`);
        index.opening ??= line;
        index.sessionId = stringOf(line.sessionId ?? line.session_id) || index.sessionId;
      }
      const responseId = type === "assistant" ? stringOf(fieldsOf(line.message).id) : "";
      entry = responses.get(responseId);
      if (!entry) {
        entry = { type, spans: [], thread: threadOf(line, parent, index.opening) };
        if (responseId !== "") responses.set(responseId, entry);
        const isPrompt = type === "user" && !isQueuedPrompt(line) && readUserLine(line).role === "user";
        if (isPrompt && parent?.thread === "" && entry.thread === "" && parent !== latest) {
          entry.after = parent;
          parent.isReturnedTo = true;
        }
        index.entries.push(entry);
        if (entry.thread === "") latest = entry;
      }
      entry.spans.push(span);
    }
    if (typeof uuid === "string") entryOfLine.set(uuid, entry);
  }
  return index;
}

/** Older versions, and `--output-format stream-json`, keep a sub-agent's lines in the session's own file. */
function threadOf(line: Fields, parent: Entry | undefined, opening: Fields | undefined): string {
  if (typeof line.parent_tool_use_id === "string") return line.parent_tool_use_id;
  if (line.isSidechain !== true || opening?.isSidechain === true) return "";
  return parent?.thread || stringOf(line.agentId ?? line.uuid) || "sidechain";
}

function noteAgent(line: Fields, agentOfCall: Map<string, string>): void {
  const agentId = stringOf(fieldsOf(line.toolUseResult ?? line.data).agentId);
  const callId = stringOf(line.parentToolUseID ?? recordsOf(fieldsOf(line.message).content)[0]?.tool_use_id);
  if (agentId !== "" && callId !== "") agentOfCall.set(callId, agentId);
}

/** What arrived while a tool ran, such as a prompt that the user typed, is saved as an attachment. */
function isQueuedPrompt({ attachment }: Fields): boolean {
  return fieldsOf(attachment).type === "queued_command";
}

export function readUserLine(line: Fields): Message {
  const content = isQueuedPrompt(line) ? fieldsOf(line.attachment).prompt : fieldsOf(line.message).content;
  return messageOf("user", anthropicParts(content));
}

export interface ResponseLines {
  reply: ModelReply;
  /** The same in every log that repeats this response. */
  key: string | undefined;
  costUsd: number | undefined;
  httpStatus: number | undefined;
  at: number | undefined;
  /** When each tool call was complete. Its tool starts then, while the rest may still be streaming. */
  callTimes: Map<string, number | undefined>;
  /** Claude Code wrote it itself, with no model call. */
  isSynthetic: boolean;
}

/** Each line of a response has some of its blocks and a running count of its usage, so the largest count is used. */
export function readResponseLines(spans: JsonSpan[]): ResponseLines {
  const blocks = new Map<string, Fields>();
  const callTimes = new Map<string, number | undefined>();
  let message: Fields = {};
  let usage: Fields = {};
  let line: Fields = {};
  for (const span of spans) {
    line = span.object("a log line");
    const { content, usage: stated, ...rest } = fieldsOf(line.message);
    for (const block of [...textParts(content), ...recordsOf(content)] as Fields[]) {
      blocks.set(stringOf(block.id) || JSON.stringify(block), block);
      if (block.type === "tool_use") callTimes.set(stringOf(block.id), timeOf(line.timestamp));
    }
    message = { ...message, ...metaOf(rest) };
    const counts = countsIn(stated);
    if (stated && countOf(counts.output_tokens) >= countOf(usage.output_tokens)) usage = counts;
  }

  const reply = readResponse({ ...message, content: [...blocks.values()], usage });
  const isSynthetic = reply.model === "<synthetic>";
  if (isSynthetic) Object.assign(reply, { model: null, usage: null });
  if (line.isApiErrorMessage === true) {
    const text = stringOf([...blocks.values()][0]?.text);
    Object.assign(reply, { finishReason: "error", error: { name: "APIError", message: text } });
  }
  const costUsd = priceOf(line.costUSD);
  return {
    reply,
    key: keyOf(reply),
    costUsd,
    httpStatus: countOf(line.apiErrorStatus) || undefined,
    at: timeOf(line.timestamp),
    callTimes,
    isSynthetic: isSynthetic && !reply.error,
  };
}

function keyOf({ id, parts }: ModelReply): string | undefined {
  if (id === null) return undefined;
  return id.length >= UNIQUE_ID_LENGTH ? id : identityOf(id, parts[0]);
}

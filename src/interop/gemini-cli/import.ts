import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { isRunId } from "../../base/ids.ts";
import type { Json } from "../../base/json.ts";
import { fieldsOf, jsonOf, reasoningParts, recordsOf, stringOf } from "../../providers/fields.ts";
import { messageOf } from "../../providers/memo.ts";
import { geminiParts } from "../../providers/protocols/gemini.ts";
import type { Fields } from "../../providers/types.ts";
import { geminiUsage, withMissing } from "../../providers/usage.ts";
import { type Message, type Part, toolCallsOf } from "../../tape/messages.ts";
import { addSubAgentStep, Conversation } from "../conversation.ts";
import type { Companions, Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { RunBuilder } from "../run-builder.ts";
import { countsIn, identityOf, metaOf, timeOf } from "../values.ts";
import { type ChatLog, indexChat, readPatched } from "./log.ts";

/** Gemini CLI's saved chats. The chats of sub-agents are in a folder beside them, named by the session's id. */
export const geminiCli: Importer = {
  name: "gemini-cli",
  companionPath: /[\\/]chats[\\/][^\\/]+[\\/][^\\/]+\.jsonl?$/,
  detect: ({ firstItem }) => firstItem?.has("sessionId", "projectHash") ?? false,

  *read(input, companions) {
    const log = indexChat(input);
    const { sessionId, startTime, summary, projectHash } = log.session;
    yield {
      identity: identityOf(sessionId, timeOf(startTime)),
      name: stringOf(summary) || null,
      startedAt: timeOf(startTime),
      meta: metaOf({ sessionId, projectHash }),
      async build(run) {
        await new ChatReader(run, companions, agentFilesOf(input, stringOf(sessionId))).read(log);
        run.lack("the system prompt");
        run.lack("tool definitions");
        run.name ??= input.stem;
      },
    };
  },
};

/** By agent id. The session id comes from the log, so it is used in a path only if it is a plain name. */
function agentFilesOf({ path }: Input, sessionId: string): Map<string, string> {
  const folder = path !== undefined && isRunId(sessionId) ? join(dirname(path), sessionId) : "";
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  const logs = names.filter((name) => /\.jsonl?$/.test(name));
  return new Map(logs.map((name) => [name.replace(/\.jsonl?$/, ""), join(folder, name)]));
}

class ChatReader {
  readonly #run: RunBuilder;
  readonly #companions: Companions;
  readonly #agentFiles: Map<string, string>;

  constructor(run: RunBuilder, companions: Companions, agentFiles: Map<string, string>) {
    this.#run = run;
    this.#companions = companions;
    this.#agentFiles = agentFiles;
  }

  async read(log: ChatLog): Promise<void> {
    await this.#readChat(log, undefined);
    for (const agentId of this.#agentFiles.keys()) await this.#readAgent(agentId, undefined);
  }

  async #readChat({ entries }: ChatLog, parent: number | undefined): Promise<void> {
    const conversation = new Conversation(this.#run, parent);
    conversation.provider = "google";
    const answered = new Set<string>();
    for (const entry of entries) {
      if (entry.type === "message") {
        await this.#readMessage(conversation, entry.message.span.object("a message"), answered);
        continue;
      }
      const resent = new Set<string>();
      const unseen = entry.history.flatMap((message) => messagesOf(readPatched(message), resent));
      if (entry.type === "compaction") conversation.compact(unseen);
      else conversation.goBackTo({ lastCall: undefined, unseen });
    }
    conversation.end();
  }

  async #readMessage(conversation: Conversation, record: Fields, answered: Set<string>): Promise<void> {
    const at = timeOf(record.timestamp);
    const [message, ...results] = messagesOf(record, answered);
    if (!message) {
      if (record.type !== "error") return;
      const detail = { message: jsonOf(record.content) };
      this.#run.annotate({ type: "notice", name: "error", detail }, { at, parent: conversation.parent });
      return;
    }
    // A reply that names no model and has no usage was written by the program, as after a summary.
    if (message.role === "assistant" && (record.model || record.tokens || record.toolCalls)) {
      const reply = { model: stringOf(record.model) || null, parts: message.parts, usage: usageIn(record) };
      conversation.modelCall({ reply, key: identityOf(record.id, at), at });
    } else {
      conversation.add(message, at);
    }

    const calls = recordsOf(record.toolCalls);
    for (const call of toolCallsOf(message.parts)) {
      const n = conversation.startCall(call, { at });
      const agentId = stringOf(calls.find(({ id }) => id === call.id)?.agentId);
      if (agentId !== "") await this.#readAgent(agentId, n);
    }
    const finished = calls.filter(isFinished);
    for (const [index, result] of results.entries())
      conversation.add(result, timeOf(finished[index]?.timestamp));
  }

  async #readAgent(agentId: string, step: number | undefined): Promise<void> {
    const path = this.#agentFiles.get(agentId);
    if (path === undefined) this.#run.lack("the logs of some sub-agents");
    const input = path && (await this.#companions.open(path));
    if (!input) return;
    const log = indexChat(input);
    await this.#readChat(log, step ?? addSubAgentStep(this.#run, agentId, timeOf(log.session.startTime)));
  }
}

/**
 * A saved message, and then the result of each finished call in it. Newer versions save those results once more as
 * the user's message, so `answered` collects their ids.
 */
function messagesOf(record: Fields, answered: Set<string>): Message[] {
  const content = partsOf(record.content);
  if (record.type === "user") {
    const parts = content.filter((part) => part.type !== "tool_result" || !answered.has(part.id));
    return parts.length > 0 ? [messageOf("user", parts)] : [];
  }
  if (record.type !== "gemini") return [];

  const calls = recordsOf(record.toolCalls);
  const thoughts = recordsOf(record.thoughts).map(({ subject, description }) =>
    [subject, description].map(stringOf).filter(Boolean).join("\n"),
  );
  const parts: Part[] = [
    ...(content.some(({ type }) => type === "reasoning") ? [] : reasoningParts(thoughts.join("\n\n"))),
    ...content.filter(({ type }) => type !== "tool_call" || calls.length === 0),
    ...calls.map(({ id, name, args }): Part => {
      return { type: "tool_call", id: stringOf(id), name: stringOf(name), args: jsonOf(args ?? {}) };
    }),
  ];
  const results = calls.filter(isFinished).map((call): Message => {
    const [id, name] = [stringOf(call.id), stringOf(call.name)];
    answered.add(id);
    const failure = call.status !== "success" && { isError: true as const };
    return { role: "tool", parts: [{ type: "tool_result", id, name, result: resultIn(call), ...failure }] };
  });
  return [{ role: "assistant", parts }, ...results];
}

function partsOf(content: unknown): Part[] {
  const blocks = [content ?? []].flat().map((block) => (typeof block === "string" ? { text: block } : block));
  return geminiParts(blocks);
}

function isFinished({ status }: Fields): boolean {
  return status === "success" || status === "error" || status === "cancelled";
}

/** A call's saved result may also hold the responses of the calls beside it. */
function resultIn({ id, result }: Fields): Json {
  const responses = recordsOf([result].flat()).flatMap(({ functionResponse }) =>
    recordsOf([functionResponse]),
  );
  const own = responses.find((response) => response.id === id) ?? responses[0];
  const { output, error } = fieldsOf(own?.response);
  return jsonOf(output ?? error ?? own?.response ?? result);
}

function usageIn({ tokens }: Fields) {
  const counts = countsIn(tokens);
  const usage = geminiUsage({
    promptTokenCount: counts.input,
    candidatesTokenCount: counts.output,
    cachedContentTokenCount: counts.cached,
    thoughtsTokenCount: counts.thoughts,
    toolUsePromptTokenCount: counts.tool,
  });
  return usage && withMissing(usage, counts.input, counts.output);
}

import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { isRunId } from "../../base/ids.ts";
import { fieldsOf } from "../../providers/fields.ts";
import { textOf, toolCallsOf } from "../../tape/messages.ts";
import { addSubAgentStep, type Bookmark, Conversation } from "../conversation.ts";
import type { Companions, Importer } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import type { RunBuilder } from "../run-builder.ts";
import { identityOf, metaOf, timeOf } from "../values.ts";
import { type Entry, indexLog, type LogIndex, readResponseLines, readUserLine } from "./log.ts";

const AGENT_FILE = /(?:^|[\\/])agent-([^\\/]+)\.jsonl(?:\.gz|\.zst)?$/;

/** Claude Code session logs. Sub-agents' logs that lie beside a session go under the tool calls that ran them. */
export const claudeCode: Importer = {
  name: "claude-code",
  companionPath: AGENT_FILE,
  detect: ({ firstItem, sample }) => [firstItem, ...sample].some((line) => line && isLogLine(line)),

  *read(input, companions) {
    const log = indexLog(input);
    const { opening, sessionId } = log;
    if (!opening) return;
    const agentId = opening.isSidechain === true ? opening.agentId : undefined;
    yield {
      identity: identityOf(sessionId, agentId, opening.uuid ?? opening.message),
      name: log.title || null,
      startedAt: timeOf(opening.timestamp),
      meta: metaOf({
        sessionId,
        agentId,
        cwd: opening.cwd,
        gitBranch: opening.gitBranch,
        version: opening.version,
      }),
      async build(run) {
        await new SessionReader(run, input, sessionId, companions).read(log);
        run.lack("the system prompt");
        run.lack("tool definitions");
        run.name ??= input.stem;
      },
    };
  },
};

function isLogLine(line: JsonSpan): boolean {
  const marks = ["sessionId", "parentUuid", "leafUuid", "snapshot", "parent_tool_use_id"];
  // Gemini CLI's list of typed prompts has a type and a session id too.
  if (line.has("messageId", "message")) return false;
  return line.has("type") && marks.some((mark) => line.has(mark));
}

class SessionReader {
  readonly #run: RunBuilder;
  readonly #companions: Companions;
  readonly #folder: string | undefined;
  /** The logs in the session's `subagents` folder, by agent id. */
  readonly #agentFiles = new Map<string, string>();
  /** Tool steps by call id, and by the prompt that they gave a sub-agent. */
  readonly #stepOfCall = new Map<string, number>();
  readonly #stepOfPrompt = new Map<string, number>();
  /** The keys of the responses that are steps. The log of a side question or a forked agent repeats them. */
  readonly #responses = new Set<string | undefined>();

  constructor(run: RunBuilder, input: Input, sessionId: string, companions: Companions) {
    this.#run = run;
    this.#companions = companions;
    this.#folder = input.path === undefined ? undefined : dirname(input.path);
    if (this.#folder === undefined) return;
    // The session id comes from the log, so it is used in a path only if it is a plain name.
    for (const name of isRunId(sessionId) ? [sessionId, input.stem] : [input.stem]) {
      const folder = join(this.#folder, name, "subagents");
      if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) continue;
      for (const file of readdirSync(folder, { recursive: true, encoding: "utf8" }).sort()) {
        const agentId = AGENT_FILE.exec(file)?.[1];
        if (agentId) this.#agentFiles.set(agentId, join(folder, file));
      }
    }
  }

  async read(log: LogIndex): Promise<void> {
    await this.#readLog(log, undefined);
    // Sub-agents that no tool result refers to: they are still running, or Claude Code started them itself.
    for (const agentId of this.#agentFiles.keys()) await this.#readAgent(agentId, undefined);
  }

  async #readLog(log: LogIndex, parent: number | undefined): Promise<void> {
    const threads = new Map([["", new Conversation(this.#run, parent)]]);
    const bookmarks = new Map<Entry, Bookmark>();
    for (const entry of log.entries) {
      const line = entry.spans[0]?.object("a log line") ?? {};
      const conversation =
        threads.get(entry.thread) ??
        new Conversation(this.#run, this.#stepOfCall.get(entry.thread) ?? this.#stepFor(entry.thread, line));
      threads.set(entry.thread, conversation);

      const bookmark = entry.after && bookmarks.get(entry.after);
      if (bookmark) conversation.goBackTo(bookmark);
      if (entry.type === "assistant") {
        this.#answer(conversation, entry);
      } else if (entry.type === "user") {
        const message = readUserLine(line);
        for (const part of message.parts) {
          const agentId = part.type === "tool_result" && log.agentOfCall.get(part.id);
          if (agentId) await this.#readAgent(agentId, this.#stepOfCall.get(part.id));
        }
        conversation.add(message, timeOf(line.timestamp));
      } else if (line.subtype === "compact_boundary") {
        conversation.compact([], timeOf(line.timestamp));
      }
      if (entry.isReturnedTo) bookmarks.set(entry, conversation.bookmark());
    }
    for (const conversation of threads.values()) conversation.end();
  }

  #answer(conversation: Conversation, { spans }: Entry): void {
    const { reply, key, costUsd, httpStatus, at, callTimes, isSynthetic } = readResponseLines(spans);
    if (isSynthetic || (key !== undefined && this.#responses.has(key))) {
      conversation.add({ role: "assistant", parts: reply.parts }, at);
      return;
    }
    this.#responses.add(key);
    conversation.modelCall({ reply, key, costUsd, exchange: { httpStatus }, at });
    for (const call of toolCallsOf(reply.parts)) {
      const n = conversation.startCall(call, { at: callTimes.get(call.id) });
      this.#stepOfCall.set(call.id, n);
      const { prompt } = fieldsOf(call.args);
      if (typeof prompt === "string") this.#stepOfPrompt.set(prompt, n);
    }
  }

  async #readAgent(agentId: string, step: number | undefined): Promise<void> {
    const path = this.#agentFiles.get(agentId) ?? this.#besideSession(agentId);
    if (path === undefined) {
      this.#run.lack("the logs of some sub-agents");
      return;
    }
    const input = await this.#companions.open(path);
    const log = input && indexLog(input);
    if (log?.opening) await this.#readLog(log, step ?? this.#stepFor(agentId, log.opening));
  }

  /** The path of a sub-agent's log in versions before 2.1. */
  #besideSession(agentId: string): string | undefined {
    if (this.#folder === undefined || !isRunId(agentId)) return undefined;
    const path = join(this.#folder, `agent-${agentId}.jsonl`);
    return [path, `${path}.gz`].find(existsSync);
  }

  /** The tool step that gave a sub-agent its first line, or else a step of its own. */
  #stepFor(agentId: string, opening: Record<string, unknown>): number {
    const asked = this.#stepOfPrompt.get(textOf(readUserLine(opening).parts));
    if (asked !== undefined) return asked;
    return addSubAgentStep(this.#run, agentId, timeOf(opening.timestamp));
  }
}

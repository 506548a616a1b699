import { TRAILING_MESSAGES } from "../analysis/annotations.ts";
import type { Json, JsonObject } from "../base/json.ts";
import {
  type Message,
  type ModelReply,
  type ToolCall,
  type ToolDefinition,
  toolCallsOf,
} from "../tape/messages.ts";
import type { Ending, Exchange, ModelEnding, RunBuilder } from "./run-builder.ts";
import { type ToolOutcome, toolError, UNKNOWN_OUTCOME } from "./tool-outcomes.ts";
import { titleOf } from "./values.ts";

export interface Answer extends ModelEnding {
  reply: Partial<ModelReply>;
  /** By default the time of whatever came before. */
  startedAt?: number | undefined;
  /** Recognises the response where other logs repeat it. See `RunBuilder.isCountedElsewhere`. */
  key?: string | undefined;
  /** The source itself says that another run counts the response, as Retake's exports do. */
  isReused?: boolean | undefined;
  /** The call never ended. */
  isOpen?: boolean;
  exchange?: Exchange;
  settings?: JsonObject | undefined;
}

/** A point of the conversation to go back to. */
export interface Bookmark {
  lastCall: number | undefined;
  unseen: Message[];
}

interface OpenCall {
  id: string;
  n: number;
  at: number | undefined;
}

/**
 * One agent's growing history. Each reply becomes a model step that holds only the messages since the last one,
 * and each tool call a tool step that its result ends.
 */
export class Conversation {
  model: string | null = null;
  provider: string | undefined;
  tools: ToolDefinition[] = [];
  /**
   * Set for a source that does not mark failed results. It reads the outcome from a result, and where it cannot, the
   * outcome is unknown.
   */
  readOutcome: ((result: Json) => ToolOutcome | undefined) | undefined;

  readonly run: RunBuilder;
  /** The tool step that this agent runs in, if it is a sub-agent. */
  parent: number | undefined;

  /** By id. Ids repeat within some runs, so each has a list. */
  readonly #open = new Map<string, OpenCall[]>();
  #unseen: Message[] = [];
  #lastCall: number | undefined;
  #toolsSent: ToolDefinition[] | undefined;
  #at: number | undefined;
  /** Another run counts the latest response, and so its tool calls. */
  #isReused = false;

  constructor(run: RunBuilder, parent?: number) {
    this.run = run;
    this.parent = parent;
  }

  /** The tool calls that have no result yet, oldest first. */
  get openCalls(): OpenCall[] {
    return [...this.#open.values()].flat().sort((a, b) => a.n - b.n);
  }

  /** Adds to what the next model call sees. Tool results in the message end their steps. */
  add(message: Message, at?: number): void {
    for (const part of message.parts) {
      if (part.type !== "tool_result") continue;
      this.endCall(part.id, { result: part.result, ...(part.isError && toolError(part.result)), at });
    }
    this.addContext(message, at);
  }

  /** Like `add`, but ends no step. */
  addContext(message: Message, at?: number): void {
    this.#noteTime(at);
    if (this.parent === undefined) this.run.name ??= titleOf(message) ?? null;
    this.#unseen.push(message);
  }

  addResult(
    id: string,
    result: Json,
    {
      isError = false,
      outcome,
      at,
    }: { isError?: boolean; outcome?: ToolOutcome | undefined; at?: number | undefined } = {},
  ): void {
    this.endCall(id, { result, ...(isError ? toolError(result) : outcome), at });
    this.addContext(
      { role: "tool", parts: [{ type: "tool_result", id, result, ...(isError && { isError }) }] },
      at,
    );
  }

  /** A model call, and a tool step for each call in its reply. */
  answer(answer: Answer): void {
    this.modelCall(answer);
    for (const call of toolCallsOf(answer.reply.parts ?? [])) this.startCall(call, { at: answer.at });
  }

  /** Adds a model step, without tool steps. */
  modelCall({ key, isReused, startedAt, isOpen, exchange, settings, ...ending }: Answer): number {
    const inheritsTools = this.#lastCall !== undefined && this.tools === this.#toolsSent;
    this.#isReused = isReused || this.run.isCountedElsewhere(key);
    const n = this.run.startModel({
      isReused: this.#isReused,
      request: {
        model: this.model ?? ending.reply.model,
        messages: this.#unseen,
        tools: inheritsTools ? [] : this.tools,
        settings,
      },
      ...exchange,
      provider: this.provider,
      continues: this.#lastCall,
      parent: this.parent,
      at: earlier(startedAt ?? this.#at, ending.at),
    });
    if (!isOpen) this.run.endModel(n, ending);
    this.#lastCall = n;
    this.#unseen = [];
    this.#toolsSent = this.tools;
    this.#noteTime(ending.at);
    return n;
  }

  /** Adds a call that is outside the history, such as one that writes a summary. */
  sideCall({ key, startedAt, ...ending }: Answer, parent = this.parent): void {
    const n = this.run.startModel({
      request: { model: ending.reply.model ?? this.model },
      provider: this.provider,
      isReused: this.run.isCountedElsewhere(key),
      parent,
      at: startedAt ?? ending.at,
    });
    this.run.endModel(n, ending);
  }

  /** Starts a tool step. With the id "", it is an action that the agent read out of the reply's text. */
  startCall({ id, name, args }: ToolCall, { at }: { at?: number | undefined } = {}): number {
    const n = this.run.startTool({
      name,
      args,
      callId: id || undefined,
      parent: this.parent,
      at,
      isReused: this.#isReused,
    });
    const sameId = this.#open.get(id) ?? [];
    sameId.push({ id, n, at });
    this.#open.set(id, sameId);
    return n;
  }

  /** Ends a tool step without adding a message. Does nothing where no such call is open. */
  endCall(id: string, { at, ...ending }: Ending & { result?: Json | undefined }): void {
    const call = this.#nextToAnswer(id);
    if (!call) return;
    const sameId = this.#open.get(id) ?? [];
    sameId.splice(sameId.lastIndexOf(call), 1);
    if (sameId.length === 0) this.#open.delete(id);
    const isStated = !this.readOutcome || ending.error || ending.outcome;
    const read = isStated ? undefined : (this.readOutcome?.(ending.result ?? null) ?? UNKNOWN_OUTCOME);
    this.run.endTool(call.n, { ...ending, ...read, at: at === undefined ? at : Math.max(at, call.at ?? at) });
    this.#noteTime(at);
  }

  /** The history was replaced, as by a summary. */
  compact(messages: Message[], at?: number): void {
    this.run.annotate({ type: "notice", name: "compaction" }, { at, parent: this.parent });
    this.goBackTo({ lastCall: undefined, unseen: messages });
  }

  bookmark(): Bookmark {
    return { lastCall: this.#lastCall, unseen: [...this.#unseen] };
  }

  goBackTo({ lastCall, unseen }: Bookmark): void {
    this.#lastCall = lastCall;
    this.#unseen = [...unseen];
    this.#toolsSent = undefined;
  }

  /**
   * `isFinished`: the source says that the run ended, so a call with no result is one whose result it left out.
   * Otherwise a call of the last reply that has none was still running, and the run counts as interrupted.
   */
  end({ isFinished = false } = {}): void {
    for (const { n, at } of this.openCalls) {
      if (!isFinished && n > (this.#lastCall ?? 0)) {
        if (this.parent === undefined) this.run.status = "interrupted";
      } else {
        this.run.endTool(n, { ...UNKNOWN_OUTCOME, at });
        this.run.lack("the results of some tool calls");
      }
    }
    if (this.#unseen.length === 0) return;
    // A log that holds nothing but its instructions has not begun.
    if (this.#lastCall === undefined && this.#unseen.every(({ role }) => role === "system")) return;
    const detail = { messages: this.#unseen as unknown as Json };
    this.run.annotate(
      { type: "notice", name: TRAILING_MESSAGES, detail },
      { at: this.#at, parent: this.parent },
    );
  }

  /**
   * The open call that a result with this id belongs to: the earliest one of the latest reply, or else the latest
   * older one.
   */
  #nextToAnswer(id: string): OpenCall | undefined {
    const sameId = this.#open.get(id) ?? [];
    const lastOlder = sameId.findLastIndex(({ n }) => n < (this.#lastCall ?? 0));
    return sameId[lastOlder + 1] ?? sameId.at(-1);
  }

  #noteTime(at: number | undefined): void {
    this.#at = at ?? this.#at;
    this.run.noteTime(at);
  }
}

/** A step to hold a sub-agent that no tool call is known to have run. */
export function addSubAgentStep(run: RunBuilder, agentId: string, at: number | undefined): number {
  const n = run.startTool({ kind: "effect", name: "sub-agent", args: { agentId }, at });
  run.endTool(n, { at });
  return n;
}

function earlier(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}

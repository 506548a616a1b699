import type { ScannedCall } from "../../analysis/scanner.ts";
import type { CallStep, ModelStep, StepView } from "../../analysis/types.ts";
import { digestOf } from "../../analysis/values.ts";
import type { Json } from "../../base/json.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import { type Message, type ToolCall, type ToolDefinition, toolCallsOf } from "../../tape/messages.ts";
import type { ExportSource } from "../format.ts";
import { Spool } from "../input/spool.ts";
import { type TranscriptStep, trailingMessages, transcript } from "../transcript.ts";
import type { StepExtra } from "./extension.ts";

/** The number of unanswered calls to remember. Older ones are assumed to have no result. */
const MAX_WAITING = 1000;

/** The position of a value in the draft's spool. */
export interface Held<_Value> {
  offset: number;
  length: number;
}

/** A tool call of an ATIF step: one that a model asked for, the step that ran it, or both. */
export interface DraftCall {
  asked?: { id: string; name: string; digest: string };
  ran?: { n: number; view: Held<StepView> };
  /** The result that was sent to the model, which may differ from the step's own. */
  told?: Held<Json>;
}

export interface DraftStep {
  /** The step of the run that this is, or that it comes before. */
  n: number;
  message?: Held<Message>;
  /** Set for a model call. */
  view?: Held<StepView>;
  request?: Held<Pick<StepExtra, "asked_model" | "settings" | "is_embedding">> | undefined;
  calls: DraftCall[];
}

export interface DraftAgent {
  steps: DraftStep[];
  /** The calls that have no result in the conversation yet. */
  waiting: { step: DraftStep; call: DraftCall }[];
  model?: string | null;
  tools?: Held<ToolDefinition[]>;
}

/**
 * A run regrouped for ATIF: by agent, with each result beside its call. A tape is in order of time, so the whole
 * run is read first. Its text goes to a spool, and only offsets stay in memory.
 */
export class Draft {
  /** By the step that each runs in; `null` for the main agent. */
  readonly agents = new Map<number | null, DraftAgent>();

  readonly #spool = new Spool();
  readonly #started = new Set<number | null>();
  readonly #isImported: boolean;
  #bytes: ByteSource | undefined;
  #lastStep = 0;

  /** Close it when done. */
  constructor(source: ExportSource) {
    this.#isImported = source.tape.header.origin !== undefined;
    try {
      for (const step of transcript(source)) this.#add(step);
      for (const { parent, messages } of trailingMessages(source)) {
        for (const message of messages) this.#addMessage(this.#agentIn(parent), this.#lastStep + 1, message);
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  read<Value>({ offset, length }: Held<Value>): Value {
    this.#bytes ??= this.#spool.source();
    return JSON.parse(this.#bytes.read(offset, length).toString());
  }

  close(): void {
    this.#spool.close();
  }

  #add({ view, call, fresh, said }: TranscriptStep): void {
    const { n } = view;
    const agent = this.#agentIn(view.parent);
    this.#started.add(n);
    this.#lastStep = Math.max(this.#lastStep, n);
    if (view.kind === "model") {
      agent.model ??= view.model;
      if (call?.tools.length) agent.tools ??= this.#hold(call.tools);
      for (const message of fresh) this.#addMessage(agent, n, message);
      const step = {
        n,
        view: this.#hold({ ...view, text: "", toolCalls: [] }),
        request: call && this.#hold(requestExtra(view, call)),
        message: said && this.#hold(said),
      };
      this.#addStep(agent, step, view.toolCalls);
      return;
    }

    const ran = { n, view: this.#hold(view) };
    const asked = view.kind === "tool" ? callRunBy(agent, view) : undefined;
    const last = agent.steps.at(-1);
    // Agents without function calling read their command out of the reply's text.
    const isParsed = this.#isImported && view.kind === "tool" && last?.view && !last.calls[0]?.asked;
    if (asked) asked.ran = ran;
    else if (isParsed) last.calls.push({ ran });
    else agent.steps.push({ n, calls: [{ ran }] });
  }

  #addMessage(agent: DraftAgent, n: number, { role, parts }: Message): void {
    const rest = parts.filter((part) => {
      if (part.type !== "tool_result") return true;
      const answered = nearest(agent.waiting.filter(({ call }) => call.asked?.id === part.id));
      if (!answered) return true;
      agent.waiting.splice(agent.waiting.indexOf(answered), 1);
      answered.call.told = this.#hold(part.result ?? null);
      return false;
    });
    if (rest.length === 0) return;
    this.#addStep(
      agent,
      { n, message: this.#hold({ role, parts: rest }) },
      role === "assistant" ? toolCallsOf(rest) : [],
    );
  }

  #addStep(agent: DraftAgent, fields: Omit<DraftStep, "calls">, asked: ToolCall[]): void {
    const calls = asked.map(({ id, name, args }) => ({ asked: { id, name, digest: digestOf(args) } }));
    const step = { ...fields, calls };
    agent.steps.push(step);
    agent.waiting = [...agent.waiting.slice(-MAX_WAITING), ...calls.map((call) => ({ step, call }))];
  }

  #agentIn(parent: number | null): DraftAgent {
    const host = this.#started.has(parent) ? parent : null;
    const agent = this.agents.get(host) ?? { steps: [], waiting: [] };
    this.agents.set(host, agent);
    return agent;
  }

  #hold<Value>(value: Value): Held<Value> {
    const offset = this.#spool.size;
    this.#spool.write(Buffer.from(JSON.stringify(value)));
    return { offset, length: this.#spool.size - offset };
  }
}

function requestExtra(view: ModelStep, { request: { model, settings }, isEmbedding }: ScannedCall) {
  return {
    asked_model: model === view.model ? undefined : (model ?? undefined),
    settings: Object.keys(settings).length > 0 ? settings : undefined,
    is_embedding: isEmbedding || undefined,
  };
}

/** By the call's id where the step knows it, else by its arguments, else by the tool's name alone. */
function callRunBy({ waiting }: DraftAgent, { name, callId, args }: CallStep): DraftCall | undefined {
  const named = waiting.filter(({ step, call }) => step.view && !call.ran && call.asked?.name === name);
  const digest = digestOf(args);
  const found =
    nearest(named.filter(({ call }) => call.asked?.id === callId)) ??
    nearest(named.filter(({ call }) => call.asked?.digest === digest)) ??
    nearest(named);
  return found?.call;
}

/** The first of the calls that belong to the latest step. */
function nearest(calls: DraftAgent["waiting"]): DraftAgent["waiting"][number] | undefined {
  return calls.find(({ step }) => step === calls.at(-1)?.step);
}

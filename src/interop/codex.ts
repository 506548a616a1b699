import { canonicalJson, isRecord } from "../base/json.ts";
import { fieldsOf, recordsOf, stringOf, textParts, usageOf } from "../providers/fields.ts";
import { readResponsesItem } from "../providers/protocols/openai-responses.ts";
import type { Fields } from "../providers/types.ts";
import type { Message, Part, Usage } from "../tape/messages.ts";
import { Conversation } from "./conversation.ts";
import type { Importer } from "./format.ts";
import type { JsonSpan } from "./input/json-span.ts";
import { countsIn, metaOf, timeOf } from "./values.ts";

const ENVELOPES = new Set<unknown>(["session_meta", "response_item", "event_msg", "turn_context"]);
/** Bookkeeping that is saved among the items but never sent to the model. */
const NOT_SENT = new Set<unknown>(["ghost_snapshot", "other"]);
const UUID_V7 = /^([0-9a-f]{8})-([0-9a-f]{4})-7/i;

/** Codex CLI rollouts. Content comes from `response_item` lines; `event_msg` lines repeat it, and add the usage. */
export const codex: Importer = {
  name: "codex",
  detect: ({ firstItem: line, sample }) =>
    (line?.has("payload") && ENVELOPES.has(line.value("type"))) ||
    line?.has("id", "timestamp", "instructions") ||
    sample.some((record) => record.value("record_type") === "state"),

  *read(input) {
    const first = input.items().next().value;
    const opening = first && readLine(first);
    if (!opening) return;
    const session = opening.type === "session_meta" ? opening.payload : {};
    yield {
      identity: stringOf(session.id) || canonicalJson(opening),
      name: null,
      startedAt: timeOf(session.timestamp),
      meta: metaOf({
        sessionId: session.id,
        forkedFromId: session.forked_from_id,
        cwd: session.cwd,
        version: session.cli_version,
        git: session.git,
      }),
      build(run) {
        const conversation = new Conversation(run);
        conversation.provider = stringOf(session.model_provider) || undefined;
        const instructions = fieldsOf(session.base_instructions).text ?? session.instructions;
        if (instructions) conversation.add({ role: "system", parts: textParts(instructions) });
        const rollout = new Rollout(conversation, session.forked_from_id ? uuidTime(session.id) : undefined);
        for (const span of input.items()) rollout.read(readLine(span));
        rollout.end();
        run.lack("tool definitions");
        run.name ??= input.stem;
      },
    };
  },
};

interface Line {
  type: string;
  payload: Fields;
  at: number | undefined;
}

/** Until late 2025 there was no envelope: a header line, then bare items. */
function readLine(span: JsonSpan): Line {
  const line = span.object("a rollout line");
  const at = timeOf(line.timestamp);
  if (isRecord(line.payload)) return { type: stringOf(line.type), payload: line.payload, at };
  if (ENVELOPES.has(line.type)) throw span.error(`a ${line.type} line needs a "payload" object`);
  if (typeof line.type === "string") return { type: "response_item", payload: line, at };
  if (line.record_type === undefined && line.id === undefined)
    throw span.error('a rollout line needs a "type"');
  return { type: line.id === undefined ? "state" : "session_meta", payload: line, at };
}

/** A version 7 UUID starts with the time when it was made, in milliseconds. */
function uuidTime(id: unknown): number | undefined {
  const digits = UUID_V7.exec(stringOf(id))?.slice(1).join("");
  return digits === undefined ? undefined : Number.parseInt(digits, 16);
}

/** A reply, with what followed it. It is held back because its usage may come before it, or after its results. */
interface Turn {
  parts: Part[];
  usage: Usage | null;
  model: string | null;
  at: number | undefined;
  isClosed: boolean;
  following: { message: Message; at: number | undefined }[];
}

class Rollout {
  readonly #conversation: Conversation;
  readonly #forkedAt: number | undefined;
  /** The lines are a copy of the parent session's: context, and not calls. */
  #isCopied = false;
  #turn: Turn | undefined;
  #earlyUsage: Usage | null = null;
  #totalSoFar = "";
  #model: string | null = null;
  #isWorking = false;

  constructor(conversation: Conversation, forkedAt: number | undefined) {
    this.#conversation = conversation;
    this.#forkedAt = forkedAt;
  }

  read({ type, payload, at }: Line): void {
    if (type === "turn_context" || payload.type === "task_started") this.#startTurn(payload.turn_id);
    if (type === "turn_context") this.#model = stringOf(payload.model) || this.#model;
    else if (type === "event_msg") this.#readEvent(payload, at);
    else if (type === "response_item" && !NOT_SENT.has(payload.type)) this.#readItem(payload, at);
    else if (type === "compacted") {
      this.#settle();
      const history = recordsOf(payload.replacement_history).map(messageOf);
      const summary: Message = { role: "user", parts: textParts(payload.message) };
      this.#conversation.compact(history.length > 0 ? history : [summary], at);
    }
  }

  end(): void {
    this.#settle();
    this.#conversation.end();
    if (this.#isWorking) this.#conversation.run.status = "interrupted";
  }

  /**
   * A fork or sub-agent starts with a copy of its parent's lines. Their timestamps may be rewritten, but the turn
   * ids still show their age.
   */
  #startTurn(id: unknown): void {
    if (this.#forkedAt === undefined || !id) return;
    this.#isCopied = (uuidTime(id) ?? this.#forkedAt) < this.#forkedAt;
  }

  #readItem(item: Fields, at: number | undefined): void {
    const message = messageOf(item);
    if (this.#isCopied) {
      this.#settle();
      this.#conversation.addContext(message, at);
    } else if (message.role === "assistant") {
      if (this.#turn?.isClosed) this.#flush();
      this.#turn ??= this.#newTurn();
      this.#turn.parts.push(...message.parts);
      this.#turn.at = at;
    } else if (message.role === "tool" && this.#turn) {
      this.#turn.isClosed = true;
      this.#turn.following.push({ message, at });
    } else {
      this.#settle();
      this.#conversation.add(message, at);
    }
  }

  #readEvent(event: Fields, at: number | undefined): void {
    if (event.type === "token_count") this.#readUsage(fieldsOf(event.info ?? event));
    else if (event.type === "task_started") this.#isWorking = true;
    else if (event.type === "task_complete") this.#isWorking = false;
    else if (event.type === "error" || event.type === "turn_aborted") {
      const detail = metaOf({ message: event.message ?? event.reason });
      this.#conversation.run.annotate({ type: "notice", name: event.type, detail }, { at });
    }
  }

  /** The same counts are sent again whenever the rate limits are; only a changed total means a new call. */
  #readUsage(info: Fields): void {
    const counts = countsIn(info.last_token_usage ?? info);
    const total = canonicalJson(
      countsIn(info.total_token_usage).total_tokens ?? info.total_token_usage ?? counts,
    );
    const usage = usageOf({
      inputTokens: counts.input_tokens,
      outputTokens: counts.output_tokens,
      cacheReadTokens: counts.cached_input_tokens,
      cacheWriteTokens: counts.cache_write_input_tokens,
      reasoningTokens: counts.reasoning_output_tokens,
    });
    if (usage.inputTokens + usage.outputTokens === 0 || total === this.#totalSoFar) return;
    this.#totalSoFar = total;
    if (this.#isCopied) return;
    if (this.#turn && !this.#turn.usage) {
      this.#turn.usage = usage;
    } else {
      if (this.#earlyUsage) this.#settle();
      this.#earlyUsage = usage;
    }
    if (this.#turn) this.#turn.isClosed = true;
  }

  #newTurn(): Turn {
    const usage = this.#earlyUsage;
    this.#earlyUsage = null;
    return { parts: [], usage, model: this.#model, at: undefined, isClosed: false, following: [] };
  }

  /**
   * Writes the pending turn. Usage without a reply is a call whose reply is not saved, such as one that writes a
   * summary.
   */
  #settle(): void {
    this.#flush();
    if (this.#earlyUsage) this.#turn = this.#newTurn();
    this.#flush();
  }

  #flush(): void {
    if (!this.#turn) return;
    const { parts, usage, model, at, following } = this.#turn;
    this.#turn = undefined;
    this.#conversation.answer({ reply: { model, parts, usage }, at });
    for (const { message, at } of following) this.#conversation.add(message, at);
  }
}

function messageOf(item: Fields): Message {
  // What another agent said, and the tools that a search found, are input although they have no role.
  if (item.type === "agent_message") return readResponsesItem({ ...item, role: "user" });
  const message = readResponsesItem(item);
  return item.type === "tool_search_output" ? { ...message, role: "tool" } : message;
}

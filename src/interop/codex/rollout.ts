import { canonicalJson } from "../../base/json.ts";
import { fieldsOf, recordsOf, stringOf, textParts } from "../../providers/fields.ts";
import { hostedToolUnits, readResponsesItem } from "../../providers/protocols/openai-responses.ts";
import type { Fields } from "../../providers/types.ts";
import { withBilling } from "../../providers/usage.ts";
import type { Message, Part, Usage } from "../../tape/messages.ts";
import type { Conversation } from "../conversation.ts";
import { countsIn, identityOf, loggedUsage, metaOf } from "../values.ts";
import { type Line, uuidTime } from "./lines.ts";

/** Bookkeeping that is saved among the items but never sent to the model. */
const NOT_SENT = new Set<unknown>(["ghost_snapshot", "other"]);

/** A reply, with what followed it. It is held back because its usage may come before it, or after its results. */
interface Turn {
  id: string | null;
  /** The thread's ancestor, its tokens so far and the reply's items, which together only a copy of the reply has. */
  marks: unknown[];
  parts: Part[];
  usage: Usage | null;
  model: string | null;
  at: number | undefined;
  isClosed: boolean;
  following: { message: Message; at: number | undefined }[];
}

/** Turns the lines of a rollout into model calls and their tool calls. */
export class Rollout {
  readonly #conversation: Conversation;
  readonly #forkedAt: number | undefined;
  /** The lines are a copy of the parent session's: context, and not calls. */
  #isCopied = false;
  #turn: Turn | undefined;
  #earlyUsage: Usage | null = null;
  #totalSoFar = "";
  #model: string | null = null;
  #serviceTier: unknown;
  #isWorking = false;
  /** The oldest thread that this one is known to descend from, or else its own id. */
  #ancestor: unknown;
  /** A file that continues another may report that one's last usage before it has made a call. */
  #hasBegun: boolean;

  constructor(conversation: Conversation, session: Fields) {
    this.#conversation = conversation;
    this.#forkedAt = session.forked_from_id ? uuidTime(session.id) : undefined;
    this.#hasBegun = !session.history_base;
  }

  /** Takes a line of the file that this one continues. */
  inherit({ type, payload }: Line): void {
    if (type === "response_item" && !NOT_SENT.has(payload.type))
      this.#conversation.addContext(messageOf(payload));
    else if (type === "compacted")
      this.#conversation.goBackTo({ lastCall: undefined, unseen: historyIn(payload) });
    else if (type === "turn_context") this.#model = stringOf(payload.model) || this.#model;
    else if (payload.type === "token_count") this.#totalSoFar = totalIn(fieldsOf(payload.info ?? payload));
  }

  read({ type, payload, at }: Line): void {
    if (type === "turn_context" || payload.type === "task_started") this.#startTurn(payload.turn_id);
    if (type === "turn_context") this.#readSettings(payload);
    else if (type === "session_meta" && this.#totalSoFar === "")
      this.#ancestor = payload.forked_from_id ?? payload.id;
    else if (type === "token_usage_record" && this.#turn)
      this.#turn.id ??= stringOf(payload.response_id) || null;
    else if (type === "event_msg") this.#readEvent(payload, at);
    else if (type === "response_item" && !NOT_SENT.has(payload.type)) this.#readItem(payload, at);
    else if (type === "compacted") {
      this.#settle();
      this.#hasBegun = true;
      this.#conversation.compact(historyIn(payload), at);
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

  #readSettings(settings: Fields): void {
    this.#model = stringOf(settings.model) || this.#model;
    if ("service_tier" in settings) this.#serviceTier = settings.service_tier;
  }

  #readItem(item: Fields, at: number | undefined): void {
    this.#hasBegun = true;
    const message = messageOf(item);
    if (this.#isCopied) {
      this.#settle();
      this.#conversation.addContext(message, at);
    } else if (message.role === "assistant") {
      if (this.#turn?.isClosed) this.#flush();
      this.#turn ??= this.#newTurn();
      this.#turn.parts.push(...message.parts);
      this.#turn.marks.push(item);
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
    else if (event.type === "thread_settings_applied")
      this.#readSettings({ service_tier: null, ...fieldsOf(event.thread_settings) });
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
    const total = totalIn(info);
    const tokens = loggedUsage({
      inputTokens: counts.input_tokens,
      outputTokens: counts.output_tokens,
      cacheReadTokens: counts.cached_input_tokens,
      cacheWriteTokens: counts.cache_write_input_tokens,
      reasoningTokens: counts.reasoning_output_tokens,
    });
    // Codex calls OpenAI's priority tier "fast".
    const usage = withBilling(tokens, {
      serviceTier: this.#serviceTier === "fast" ? "priority" : this.#serviceTier,
    });
    if (!usage || total === this.#totalSoFar) return;
    this.#totalSoFar = total;
    if (this.#isCopied || !this.#hasBegun) return;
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
    return {
      id: null,
      marks: [this.#ancestor, this.#totalSoFar],
      parts: [],
      usage,
      model: this.#model,
      at: undefined,
      isClosed: false,
      following: [],
    };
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
    const { id, marks, parts, model, at, following } = this.#turn;
    const usage = withBilling(this.#turn.usage, { units: hostedToolUnits(recordsOf(marks)) });
    this.#turn = undefined;
    const key = marks[0] === undefined ? undefined : identityOf(id, ...marks);
    this.#conversation.answer({ reply: { id, model, parts, usage }, key, at });
    for (const { message, at } of following) this.#conversation.add(message, at);
  }
}

function totalIn(info: Fields): string {
  const { total_token_usage: total } = info;
  return canonicalJson(countsIn(total).total_tokens ?? total ?? countsIn(info.last_token_usage ?? info));
}

/** The history that a compaction left. */
function historyIn(compaction: Fields): Message[] {
  const history = recordsOf(compaction.replacement_history).map(messageOf);
  return history.length > 0 ? history : [{ role: "user", parts: textParts(compaction.message) }];
}

function messageOf(item: Fields): Message {
  // What another agent said, and the tools that a search found, are input although they have no role.
  if (item.type === "agent_message") return readResponsesItem({ ...item, role: "user" });
  const message = readResponsesItem(item);
  return item.type === "tool_search_output" ? { ...message, role: "tool" } : message;
}

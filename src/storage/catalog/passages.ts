import { hash } from "node:crypto";
import { unescape as percentDecoded } from "node:querystring";
import { isDamage, type ScannedStep, Scanner } from "../../analysis/scanner.ts";
import { kindOf } from "../../analysis/step-kinds.ts";
import { searchedText } from "../../analysis/traffic.ts";
import { asText } from "../../analysis/values.ts";
import { isRecord } from "../../base/json.ts";
import { headerOf, type TapeEvent } from "../../tape/events.ts";
import type { Message, Part } from "../../tape/messages.ts";
import { requestIn, responseIn, type StoredRequest, type StoredResponse } from "../../tape/request-events.ts";
import type { Tape } from "../../tape/tape.ts";
import { storable } from "./sql/database.ts";
import type { OfRun, PassageRow } from "./sql/schema.ts";
import type { PassageKind } from "./types.ts";

/** Longer text is cut into passages, each of which keeps within what PostgreSQL can index. */
const PASSAGE_LENGTH = 16_000;
/** Passages overlap, so that a phrase which spans a cut is whole in one of them. */
const OVERLAP = 200;
const BLOB_MARKER = /<blob:[0-9a-f]+>/g;
const JSON_START = /^\s*[[{]/;
const JSON_ESCAPE = /\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])/g;

type Text = [kind: PassageKind, text: string];

/** The searchable text of a run. Agents resend their history, but each message counts only where it first appears. */
export class PassageFinder {
  readonly #key: OfRun;
  readonly #seen = new Set<string>();
  readonly #digests = new Set<string>();
  /** Open steps whose payloads are messages. Each is indexed as it comes, since a view keeps only some. */
  readonly #withMessages = new Set<number>();
  #lastStarted = 0;

  constructor(key: OfRun) {
    this.#key = key;
  }

  ofName(name: string | null): PassageRow[] {
    return this.#rows(0, [["name", name ?? ""]]);
  }

  /** `step` is the one that this event ends, if any. */
  ofEvent(event: TapeEvent, step: ScannedStep | undefined): PassageRow[] {
    if (step) return this.ofStep(step);
    if (event.type === "step.start") this.#lastStarted = event.n;
    if (event.type === "step.start" && "name" in event) this.#withMessages.add(event.n);
    if (event.type === "step.iterator") this.#withMessages.delete(event.n);
    if ((event.type === "step.send" || event.type === "step.receive") && this.#withMessages.has(event.n)) {
      const kind = event.type === "step.send" ? "tool_call" : "tool_result";
      return this.#rows(event.n, [[kind, readable(searchedText(event))]]);
    }
    if (event.type === "run.output") return this.#rows(0, this.#annotationTexts(event));
    const place = "step" in event && Number.isSafeInteger(event.step) ? event.step : undefined;
    return this.#rows(place ?? this.#lastStarted, this.#annotationTexts(event));
  }

  ofStep({ view, call }: ScannedStep): PassageRow[] {
    const texts: Text[] = [];
    if (call) {
      texts.push(...this.#unseen(call.changes.edits.flatMap(({ added }) => added)));
      texts.push(...textsOf({ role: "assistant", parts: call.reply.parts }));
    } else {
      const { input, output } = kindOf(view).searched(view);
      const isDb = view.kind === "db";
      texts.push([isDb ? "statement" : "tool_call", input.map(readable).join(" ")]);
      texts.push([isDb ? "rows" : "tool_result", output.map(readable).filter(Boolean).join("\n")]);
      // The next request repeats the result without the paths of the step's files.
      if (view.kind === "tool") this.#seen.add(identityOf(readable(view.result)));
    }
    this.#withMessages.delete(view.n);
    if (view.error) texts.push(["error", `${view.error.name}: ${view.error.message}`]);
    for (const [, text] of texts) this.#seen.add(identityOf(text));
    return this.#rows(view.n, texts);
  }

  #annotationTexts(event: TapeEvent): Text[] {
    switch (event.type) {
      case "run.input": {
        const request = requestIn(event);
        if (!request) return [["user", readable(event.value)]];
        return [["request", `${request.method} ${percentDecoded(request.url)} ${bodyText(request)}`]];
      }
      case "run.output": {
        const response = responseIn(event);
        return [["response", response ? bodyText(response) : readable(event.value)]];
      }
      case "decision":
        return [
          [
            "decision",
            `${event.chosen}: ${event.rationale} (${event.options.join(", ")}) ${readable(event.meta)}`,
          ],
        ];
      case "decision.outcome":
        return [["decision", event.outcome]];
      case "hook":
        return event.reason
          ? [["hook", `${event.hook} ${event.action} ${event.call.name}: ${event.reason}`]]
          : [];
      case "notice": {
        // An import's last messages, which no model call saw.
        const messages = [event.detail?.messages]
          .flat()
          .filter((item) => isRecord(item) && Array.isArray(item.parts));
        return this.#unseen(messages as unknown as Message[]);
      }
      default:
        return [];
    }
  }

  #unseen(messages: Message[]): Text[] {
    return messages.flatMap(textsOf).filter(([, text]) => !this.#seen.has(identityOf(text)));
  }

  #rows(step: number, texts: Text[]): PassageRow[] {
    const rows: PassageRow[] = [];
    for (const [kind, whole] of texts) {
      for (const text of inPassages(storable(whole.replace(BLOB_MARKER, "")))) {
        const digest = digestOf(`${step} ${kind} ${text}`);
        if (!this.#digests.has(digest)) rows.push({ ...this.#key, digest, step, kind, text });
        this.#digests.add(digest);
      }
    }
    return rows;
  }
}

/** Yields a tape's passages in bounded memory. It stops at any damage. */
export function* passagesOf(tape: Tape, key: OfRun): Generator<PassageRow> {
  const finder = new PassageFinder(key);
  const scanner = new Scanner(tape, { lazyBlobs: true });
  yield* finder.ofName(tape.header.name);
  try {
    for (const event of tape.events()) yield* finder.ofEvent(event, scanner.push(event));
  } catch (error) {
    if (!isDamage(error)) throw error;
  }
  for (const step of scanner.openSteps()) yield* finder.ofStep(step);
}

function textsOf({ role, parts }: Message): Text[] {
  return parts.filter(isRecord).flatMap((part: Part): Text[] => {
    switch (part.type) {
      case "text":
        return [[role === "system" || role === "assistant" ? role : "user", readable(part.text)]];
      case "reasoning":
        return [["reasoning", readable(part.text)]];
      case "tool_call":
        return [["tool_call", `${part.name} ${readable(part.args)}`]];
      case "tool_result":
        return [["tool_result", readable(part.result)]];
      case "other":
        return part.label === "refusal" ? [["assistant", readable(part.value)]] : [];
      default:
        return [];
    }
  });
}

/** Decodes JSON escapes. Otherwise the word after a `\n` would be indexed with a leading "n". */
function readable(value: unknown): string {
  const text = asText(value);
  return JSON_START.test(text) ? withoutEscapes(text) : text;
}

function withoutEscapes(text: string): string {
  return text.replace(JSON_ESCAPE, (escaped) => JSON.parse(`"${escaped}"`));
}

/** A stream's events hold JSON too, so its escapes are decoded however the body starts. */
function bodyText({ headers, body: { text = "" } = {} }: StoredRequest | StoredResponse): string {
  const isForm = headerOf(headers, "content-type")?.includes("x-www-form-urlencoded");
  return isForm ? percentDecoded(text) : withoutEscapes(text);
}

/** Ignores whitespace in JSON, so that a tool's result equals the message that later carries it. */
function identityOf(text: string): string {
  return digestOf(JSON_START.test(text) ? text.replace(/\s+/g, "") : text);
}

function digestOf(text: string): string {
  return hash("sha1", text, "base64url").slice(0, 16);
}

function* inPassages(text: string): Generator<string> {
  let start = 0;
  for (; text.length - start > PASSAGE_LENGTH; start += PASSAGE_LENGTH - OVERLAP) {
    yield text.slice(start, start + PASSAGE_LENGTH);
  }
  if (/\S/.test(text)) yield text.slice(start);
}

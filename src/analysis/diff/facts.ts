import { type Json, type JsonObject, withoutFields } from "../../base/json.ts";
import { BOOKKEEPING_FIELDS } from "../../providers/bookkeeping.ts";
import { ITEM_REFERENCE } from "../../providers/types.ts";
import type { Message, Part } from "../../tape/messages.ts";
import type { Tape } from "../../tape/tape.ts";
import { type AskedCall, AskedCalls, idSentBack } from "../asked-calls.ts";
import { settingsOf } from "../history/changes.ts";
import type { ScannedCall, ScannedStep } from "../scanner.ts";
import { input, kindOf, output, verdictText } from "../step-kinds.ts";
import type { MessageEdit, ModelStep, Note } from "../types.ts";
import { asText, partText } from "../values.ts";
import { storedContent } from "./stored-content.ts";

/** The fields that `diff` compares. Ids, hosts, headers, times and token counts vary between runs and are left out. */

export interface Fact {
  field: string;
  value: Json;
  /**
   * `input` and `output` belong to the step itself. `setup` repeats from call to call, like the tools on offer.
   * `message` is new in a conversation. `repeat` is also new, but only passes on what step `source` produced.
   */
  role: "input" | "output" | "setup" | "message" | "repeat";
  source?: number;
}

const RESULTS_KEPT = 64;
/** The lines that Codex puts ahead of a command's output, and that differ in every run. */
const VARYING_LINES = /^(?:Chunk ID: \w+|Wall time: [\d.]+ seconds)\n/gm;

interface Result {
  n: number;
  parent: number | null;
  asked: AskedCall | undefined;
  text: string;
}

interface NewInRequest {
  parent: number | null;
  previous: number | null;
  newParts: Part[];
}

/** Reads the facts of each step of one run. Steps must be given in order. */
export class FactReader {
  readonly #tape: Tape;
  readonly #ignored: readonly string[];
  readonly #asked = new AskedCalls();
  /** The results that no request has passed on to a model yet. */
  #results: Result[] = [];
  readonly #commands = new Set<number | null>();
  /** By model step: the system messages that its request starts with. */
  readonly #systemPrompts = new Map<number | null, Message[]>();

  /** `ignoreFields` are the dotted paths of request fields that the user has named as volatile. */
  constructor(tape: Tape, ignoreFields: readonly string[]) {
    this.#tape = tape;
    this.#ignored = ignoreFields;
  }

  read(step: ScannedStep): { facts: Fact[]; askedBy?: number | undefined } {
    const { view, call } = step;
    if (view.kind === "process") this.#commands.add(view.n);
    // A source that does not say how a step ended gives no ground for a difference from a success.
    const ending: Fact[] = [output("status", view.status === "unknown" ? "ok" : view.status)];
    if (view.error) ending.push(output("error", `${view.error.name}: ${view.error.message}`));
    const own = kindOf(view).compared(view, storedContent(this.#tape, step, this.#ignored));
    if (view.kind === "model")
      return { facts: [...(call ? this.#requestFacts(view, call) : []), ...own, ...ending] };

    const asked = view.kind === "tool" ? this.#asked.takeFor(view) : undefined;
    const produced = own.find(({ field }) => field === "response" || field === "result");
    if (produced && view.inferred) produced.value = withoutVaryingLines(produced.value);
    const text = produced ? asText(produced.value) : "";
    this.#keep({ n: view.n, parent: view.parent, asked, text: text || (view.error?.message ?? "") });
    return { facts: [...own, ...ending], askedBy: asked?.by.n };
  }

  #requestFacts(view: ModelStep, call: ScannedCall): Fact[] {
    const { previous, edits } = call.changes;
    const newParts = edits.at(-1)?.added.flatMap(({ parts }) => parts) ?? [];
    // As on replay, a program behind the proxy makes these up afresh in each run.
    const isProxied = this.#tape.header.process?.entry === "proxy" || this.#commands.has(view.parent);
    const ignored = isProxied ? [...this.#ignored, ...BOOKKEEPING_FIELDS] : this.#ignored;
    const settings = withoutFields(settingsOf(call.request), ignored);
    const facts = Object.entries(settings as JsonObject).map(
      ([name, value]): Fact => ({
        field: name === "model" ? name : `settings.${name}`,
        value,
        role: "setup",
      }),
    );
    for (const tool of call.tools)
      facts.push({ field: `tools.${tool.name}`, value: { ...tool }, role: "setup" });
    const system = edits.reduce(editedSystemPrompt, this.#systemPrompts.get(previous) ?? []);
    this.#systemPrompts.set(view.n, system);
    if (system.length > 0) {
      const value = system.flatMap(({ parts }) => parts.map((part) => asText(partValue(part)))).join("\n\n");
      facts.push({ field: "system message", value, role: "setup" });
    }
    for (const { at, removed, added } of edits) {
      const dropped = removed.length - added.length;
      if (dropped > 0)
        facts.push({ field: "history", value: `${dropped} dropped at message ${at + 1}`, role: "message" });
      for (const message of added.slice(Math.max(0, system.length - at)))
        facts.push(...this.#messageFacts(message, { parent: view.parent, previous, newParts }));
    }

    this.#asked.takeLeftOf(previous);
    const by = { n: view.n, parent: view.parent };
    for (const [index, asked] of view.toolCalls.entries()) this.#asked.add({ call: asked, index, by });
    return facts;
  }

  #messageFacts({ role, parts }: Message, request: NewInRequest): Fact[] {
    return parts.map((part) => {
      const field = part.type === "tool_result" ? "tool result" : `${role} message`;
      const source = role === "assistant" ? request.previous : this.#takeSource(part, request);
      const value = partValue(part);
      return source === null ? { field, value, role: "message" } : { field, value, role: "repeat", source };
    });
  }

  /** The step whose result this part passes on. It is found by the call's id, or by the part quoting the result. */
  #takeSource(part: Part, { parent, previous, newParts }: NewInRequest): number | null {
    const text = partText(part);
    const isQuoted = (result: Result) =>
      result.parent === parent &&
      result.n > (previous ?? 0) &&
      result.text !== "" &&
      text.includes(result.text);
    const source =
      part.type === "tool_result"
        ? this.#results.find(
            ({ asked }) => asked?.by.n === previous && idSentBack(asked, newParts) === part.id,
          )
        : this.#results.findLast(isQuoted);
    this.#results = this.#results.filter((result) => result !== source);
    return source?.n ?? null;
  }

  #keep(result: Result): void {
    // The limit is per parent, so that a sub-agent's steps do not evict results that its caller has yet to pass on.
    const beside = this.#results.filter(({ parent }) => parent === result.parent);
    const isFull = beside.length >= RESULTS_KEPT || this.#results.length >= RESULTS_KEPT ** 2;
    const oldest = isFull ? (beside[0] ?? this.#results[0]) : undefined;
    this.#results = [...this.#results.filter((other) => other !== oldest), result];
  }
}

/** Decisions, and verdicts that stopped a call before it became a step. Other notes are not compared. */
export function noteFacts(
  note: Note,
): { kind: "decision" | "verdict"; label: string; facts: Fact[] } | undefined {
  if (note.type === "decision") {
    const { options, chosen, rationale, outcome, meta } = note;
    const given = Object.entries({ chosen, rationale, outcome, meta }).map(([name, value]) =>
      output(name, value),
    );
    return { kind: "decision", label: chosen, facts: [input("options", options), ...given] };
  }
  if (note.type !== "verdict" || note.step !== null || note.action === "continue") return undefined;
  const facts = [input("args", note.call.args), output("verdict", verdictText(note))];
  return { kind: "verdict", label: note.call.name, facts };
}

function editedSystemPrompt(system: Message[], { at, removed, added }: MessageEdit): Message[] {
  if (at > system.length) return system;
  const edited = [...system.slice(0, at), ...added, ...system.slice(at + removed.length)];
  const end = edited.findIndex(({ role }) => role !== "system");
  return end < 0 ? edited : edited.slice(0, end);
}

function withoutVaryingLines(result: Json): Json {
  return typeof result === "string" ? result.replace(VARYING_LINES, "") : result;
}

function partValue(part: Part): Json {
  switch (part.type) {
    case "tool_call":
      return { name: part.name, args: part.args };
    case "tool_result":
      return part.isError ? { error: part.result } : withoutVaryingLines(part.result);
    case "media":
      return part.url;
    case "other":
      return part.label === ITEM_REFERENCE ? part.label : part.value;
    default:
      return part.text;
  }
}

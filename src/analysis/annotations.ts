import { isRecord, tryParseJson } from "../base/json.ts";
import { listIn } from "../base/lists.ts";
import type { AnnotationEvent, CallStart, HookVerdict, Labels, TapeEvent } from "../tape/events.ts";
import { listedChanges, versionDigest } from "../tape/files.ts";
import type { ToolCall } from "../tape/messages.ts";
import { InputNotes } from "./typed.ts";
import type { ExplicitDecision, Note, Placed, Verdict } from "./types.ts";
import { sameJson } from "./values.ts";

/** The notice that holds an import's last messages, which no model call saw. */
export const TRAILING_MESSAGES = "trailing_messages";
/** Envelopes of these kinds duplicate steps, so they get no note. */
const MIRRORED_KINDS = new Set(["tool_invoked", "tool_call_streamed", "agent_turn"]);
const MAY_BE_ROUNDED = /(?:^|[[:,])-?\d{16,}(?:[\]},]|$)/;

type VerdictNote = Extract<Note, { type: "verdict" }>;

/** Collects the events between steps as notes, and links each verdict to the step that it concerns. */
export class Annotations {
  /** In tape order. A verdict's `step` and a decision's `outcome` are filled in when they become known. */
  readonly notes: Note[] = [];
  readonly labels: Labels[] = [];
  trailingMessages = 0;
  /** The files that the program wrote outside tools, each with a digest of its content. */
  outputFiles: string[] = [];

  readonly #input = new InputNotes();
  readonly #decisions = new Map<string, ExplicitDecision>();
  readonly #running = new Map<number, { start: CallStart; verdicts: Verdict[] }>();
  /** By call id: the verdicts on a call that has neither started nor been stopped. */
  readonly #waiting = new Map<string, VerdictNote[]>();
  /** By tool name: the verdicts on each call that was stopped before it became a step. */
  readonly #stopped = new Map<string, Verdict[][]>();

  add(event: TapeEvent, afterStep: number): void {
    const place: Placed = { atMs: event.t, afterStep, within: (event as AnnotationEvent).step ?? null };
    switch (event.type) {
      case "hook":
        this.#addVerdict(event, place);
        break;
      case "decision": {
        const { id, timestamp, options, chosen, rationale } = event;
        const choice = {
          options,
          chosen,
          rationale,
          outcome: null,
          choseListedOption: options.includes(chosen),
        };
        const meta = tryParseJson(event.meta) ?? null;
        const exact = MAY_BE_ROUNDED.test(event.meta) && { metaText: event.meta };
        const note: Note = {
          type: "decision",
          id,
          ...choice,
          derived: false,
          timestamp,
          meta,
          ...exact,
          ...place,
        };
        this.#decisions.set(id, note);
        this.notes.push(note);
        break;
      }
      case "decision.outcome":
        this.setOutcome(event.id, event.outcome);
        break;
      case "labels":
        this.labels.push(event);
        break;
      case "notice":
        if (event.name !== TRAILING_MESSAGES) {
          this.notes.push({ type: "notice", name: event.name, detail: event.detail ?? {}, ...place });
        } else if (place.within === null && Array.isArray(event.detail?.messages)) {
          this.trailingMessages = event.detail.messages.filter(isRecord).length;
        }
        break;
      case "envelope":
        if (!MIRRORED_KINDS.has(event.envelope.event.kind)) {
          this.notes.push({ type: "envelope", envelope: event.envelope, ...place });
        }
        break;
      case "uncaptured":
        this.notes.push({ type: "uncaptured", what: event.what, target: event.target, ...place });
        break;
      case "files": {
        const files = listedChanges(event.changes);
        if (files.length > 0) this.notes.push({ type: "files", files, ...place });
        break;
      }
      case "files.output":
        this.outputFiles = event.files
          .flatMap(({ path, after }) =>
            after && after.type !== "folder" ? `${path} ${versionDigest(after)}` : [],
          )
          .sort();
        break;
      case "stdin": {
        const note = this.#input.add(event, place);
        if (note) this.notes.push(note);
        break;
      }
      case "gap":
        this.notes.push({ type: "gap", reason: event.reason, ...place });
        break;
    }
  }

  setOutcome(id: string, outcome: string): void {
    const decision = this.#decisions.get(id);
    if (decision) decision.outcome = outcome;
  }

  /** Returns the step's verdicts. Verdicts given while the step runs are appended to the same array. */
  startCall(start: CallStart): Verdict[] {
    const waiting = start.kind === "tool" ? this.#takeWaiting(start) : [];
    for (const verdict of waiting) verdict.step = start.n;
    const verdicts = waiting.map(withoutType);
    this.#running.set(start.n, { start, verdicts });
    return verdicts;
  }

  endCall(n: number): void {
    this.#running.delete(n);
  }

  /** The verdicts that stopped a call which model step `askedAt` asked for. They are returned only once. */
  takeStopped(call: ToolCall, askedAt: number): Verdict[] {
    const stopped = this.#stopped.get(call.name) ?? [];
    const find = (isIt: (verdict: Verdict) => boolean) =>
      stopped.findIndex(([first]) => first && first.afterStep >= askedAt && isIt(first));
    const byId = find((verdict) => verdict.call.id === call.id);
    const index = byId >= 0 ? byId : find((verdict) => sameJson(verdict.call.args, call.args));
    return index < 0 ? [] : stopped.splice(index, 1).flat();
  }

  #addVerdict({ hook, action, reason, call }: HookVerdict, place: Placed): void {
    const stated = { hook, action, ...(reason !== undefined && { reason }), call };
    const verdict: VerdictNote = { type: "verdict", ...stated, step: null, ...place };
    this.notes.push(verdict);

    // A policy's verdict is recorded inside the step that it guards. A verdict from `dispatch` comes before the step.
    const running = this.#running.get(place.within ?? 0);
    if (running && isSameCall(running.start, call)) {
      verdict.step = running.start.n;
      verdict.within = running.start.parent ?? null;
      running.verdicts.push(withoutType(verdict));
      return;
    }
    const verdicts = [...(this.#waiting.get(call.id) ?? []), verdict];
    if (action === "continue") {
      this.#waiting.set(call.id, verdicts);
      return;
    }
    this.#waiting.delete(call.id);
    listIn(this.#stopped, call.name).push(verdicts.map(withoutType));
  }

  #takeWaiting(start: CallStart): VerdictNote[] {
    const candidates =
      start.callId === undefined ? this.#waiting.values() : [this.#waiting.get(start.callId)];
    for (const verdicts of candidates) {
      const call = verdicts?.[0]?.call;
      if (!verdicts || !call || !isSameCall(start, call)) continue;
      this.#waiting.delete(call.id);
      return verdicts;
    }
    return [];
  }
}

function isSameCall(start: CallStart, call: Verdict["call"]): boolean {
  if (start.name !== call.name) return false;
  return start.callId === undefined ? sameJson(start.args, call.args) : start.callId === call.id;
}

export function withoutType<Typed extends { type: string }>({
  type: _,
  ...rest
}: Typed): Omit<Typed, "type"> {
  return rest;
}

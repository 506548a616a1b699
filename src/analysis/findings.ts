import { isRecord } from "../base/json.ts";
import type { Message, Usage } from "../tape/messages.ts";
import { isConversational } from "./model-call.ts";
import type { ScannedCall, ScannedStep } from "./scanner.ts";
import type { CallStep, Finding, FindingKind, ModelStep } from "./types.ts";
import { asText, digestOf, preview } from "./values.ts";

const QUOTE_LENGTH = 80;
/** In a tool's name, these words say that it waits for something or reports on it. */
const POLLING_NAME = /(^|_)(poll|wait|sleep|status|progress|(bash|shell|task|command)_output)($|_)/;

const FAILED = "failed";

interface Repeats {
  label: string;
  /** The model steps that asked for the call, and the tool steps that made it. */
  asked: number[];
  made: number[];
  waits: boolean;
  /** A digest of each result but the first, in order. */
  results: string[];
}

/** Detects common problems in a run. All occurrences of one problem make one finding. */
export class Findings {
  readonly #found = new Map<string, Finding>();
  readonly #calls = new Map<string, Repeats>();
  readonly #failedTools = new Set<string>();
  /** Tool errors that appear only as tool results in a request. */
  readonly #reportedErrors: { step: number; tool: string | undefined; message: string }[] = [];
  readonly #earlier = new Map<number, { messageCount: number; usage: Usage | null; isOk: boolean }>();
  /**
   * Keyed by the earlier step. If a later call continues from that step, the short call began another conversation,
   * and the entry is removed.
   */
  readonly #shrinks = new Map<number, { step: number; from: number; to: number }>();

  add({ view, call }: ScannedStep): void {
    if (view.kind === "tool") this.#addTool(view);
    if (view.kind !== "model" || !call || !isConversational(call)) return;
    this.#addReply(view, call);
    this.#addRequest(view, call);
    this.#earlier.set(view.n, {
      messageCount: call.messageCount,
      usage: view.usage,
      isOk: view.status === "ok",
    });
  }

  /** Errors come first and repeated calls last. Otherwise they are in the order of their first steps. */
  list(): Finding[] {
    const findings = [...this.#found.values()];
    for (const { label, asked, made, waits, results } of this.#calls.values()) {
      if (waits || endsWaiting(results)) continue;
      if (made.length > 1) {
        findings.push({
          kind: "repeated_call",
          steps: made,
          message: `${label} was called ${made.length} times`,
        });
      } else if (asked.length > 1) {
        const message = `The model asked for ${label} ${asked.length} times`;
        findings.push({ kind: "repeated_call", steps: asked, message });
      }
    }
    const reported = new Map<string, Finding>();
    for (const { step, tool, message } of this.#reportedErrors) {
      const hasStep = tool === undefined ? this.#failedTools.size > 0 : this.#failedTools.has(tool);
      if (!hasStep)
        note(reported, "tool_error", step, `The model was told that ${tool ?? "a tool"} failed: ${message}`);
    }
    return [...findings, ...reported.values(), ...this.#shrinkFinding()]
      .map((finding) => ({ ...finding, steps: [...new Set(finding.steps)].sort((a, b) => a - b) }))
      .sort((a, b) => rankOf(a) - rankOf(b) || (a.steps[0] ?? 0) - (b.steps[0] ?? 0));
  }

  #addTool({ n, name, args, result, status, error }: CallStep): void {
    const repeats = this.#repeatsOf(name, args);
    // Fast path: most calls are made once, so a first result is not hashed.
    if (repeats.made.push(n) > 1)
      repeats.results.push(status === "error" ? FAILED : digestOf(result ?? null));
    if (status !== "error") return;
    this.#failedTools.add(name);
    const message = preview(error?.message ?? "", QUOTE_LENGTH);
    note(this.#found, "tool_error", n, `${name} failed${message && `: ${message}`}`);
  }

  #addReply(
    { n, status, toolCalls, finishReason }: ModelStep,
    { protocol, tools, reply }: ScannedCall,
  ): void {
    // An imported run may not list the tools on offer.
    const knowsTools = protocol !== null || tools.length > 0;
    for (const { name, args } of toolCalls) {
      this.#repeatsOf(name, args).asked.push(n);
      if (knowsTools && !tools.some((tool) => tool.name === name)) {
        note(this.#found, "unoffered_tool", n, `The model called ${name}, which was never offered to it`);
      }
    }
    if (finishReason === "length") {
      note(this.#found, "cut_off", n, "The reply was cut off at the token limit");
    } else if (finishReason === "content_filter") {
      note(this.#found, "cut_off", n, "The reply was cut off by a content filter");
    } else if (reply.streamed && !reply.complete && status !== "open") {
      const cause = status === "aborted" ? "the program stopped it" : "the stream ended early";
      note(this.#found, "cut_off", n, `The reply was cut off: ${cause}`);
    }
  }

  #addRequest({ n, usage }: ModelStep, call: ScannedCall): void {
    const { changes, messageCount } = call;
    const earlier = this.#earlier.get(changes.previous ?? 0);
    if (changes.previous === null || !earlier) return;
    this.#addReportedErrors(n, changes.edits.at(-1)?.added ?? []);

    const toolsChanged = Object.values(changes.tools).some((names) => names.length > 0);
    if (earlier.isOk && changes.edits.length === 0 && changes.settings.length === 0 && !toolsChanged) {
      for (const step of [changes.previous, n]) {
        note(this.#found, "repeated_call", step, "An identical request was sent to the model again");
      }
    }

    const hasShrunk = messageCount < earlier.messageCount;
    if (hasShrunk)
      this.#shrinks.set(changes.previous, { step: n, from: earlier.messageCount, to: messageCount });
    else this.#shrinks.delete(changes.previous);

    const cause = toolsChanged ? "The list of tools changed" : changedPrefix(call, earlier.messageCount);
    const cached = (earlier.usage?.cacheReadTokens ?? 0) + (earlier.usage?.cacheWriteTokens ?? 0);
    const read = usage?.cacheReadTokens ?? 0;
    if (cause === undefined) return;
    if (usage && read < cached) {
      note(this.#found, "cache_broken", n, `${cause}, which broke the prompt cache`);
    } else if (read === 0 && !hasShrunk) {
      note(this.#found, "cache_broken", n, `${cause}, so a prompt cache cannot serve what follows it`);
    }
  }

  #addReportedErrors(step: number, added: Message[]): void {
    const parts = added.flatMap((message) => message.parts);
    for (const part of parts) {
      if (part.type !== "tool_result" || !part.isError) continue;
      const asked = parts.find((other) => other.type === "tool_call" && other.id === part.id);
      const tool = asked?.type === "tool_call" ? asked.name : part.name;
      this.#reportedErrors.push({ step, tool, message: preview(asText(part.result), QUOTE_LENGTH) });
    }
  }

  #repeatsOf(name: string, args: unknown): Repeats {
    const key = digestOf([name, args]);
    const repeats = this.#calls.get(key) ?? {
      label: `${name}(${preview(asText(args), QUOTE_LENGTH)})`,
      asked: [],
      made: [],
      waits: isWaitingCall(name, args),
      results: [],
    };
    this.#calls.set(key, repeats);
    return repeats;
  }

  #shrinkFinding(): Finding[] {
    const shrinks = [...this.#shrinks.values()];
    const [first] = shrinks;
    if (!first) return [];
    const more = shrinks.length > 1 ? ", and again later" : "";
    const message = `The history shrank from ${first.from} to ${first.to} messages${more}`;
    return [{ kind: "history_shrank", steps: shrinks.map(({ step }) => step), message }];
  }
}

function rankOf({ kind }: Finding): number {
  return kind === "tool_error" ? 0 : kind === "repeated_call" ? 2 : 1;
}

/** Codex reads a running command's output by writing nothing to it. */
function isWaitingCall(name: string, args: unknown): boolean {
  if (name === "write_stdin") return isRecord(args) && !args.chars;
  return POLLING_NAME.test(name.replace(/(?<=[a-z])(?=[A-Z])|\W/g, "_").toLowerCase());
}

/** A poll by any other name gets one answer again and again, and stops at the first that differs. */
function endsWaiting(results: string[]): boolean {
  const [first] = results;
  const changesAt = results.findIndex((result) => result !== first);
  return changesAt >= 2 && changesAt === results.length - 1 && !results.includes(FAILED);
}

function note(found: Map<string, Finding>, kind: FindingKind, step: number, message: string): void {
  const finding = found.get(message) ?? { kind, steps: [], message };
  finding.steps.push(step);
  found.set(message, finding);
}

/** Describes a change to messages that the previous call also sent, ignoring that call's last message. */
function changedPrefix({ changes }: ScannedCall, earlierCount: number): string | undefined {
  const [edit] = changes.edits;
  if (!edit || edit.at >= earlierCount) return undefined;
  if ((edit.removed[0] ?? edit.added[0])?.role === "system") return "The system prompt changed";
  if (edit.at === earlierCount - 1) return undefined;
  return edit.added.length === 0 ? "Earlier messages were dropped" : "An earlier message changed";
}

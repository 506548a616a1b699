import { rememberItems, resolveItems } from "../analysis/context.ts";
import { isConversational } from "../analysis/model-call.ts";
import { type OpenedRun, withBlobs } from "../analysis/options.ts";
import { OutlineBuilder, summarize } from "../analysis/outline.ts";
import type { Finding, MessageEdit, RunDiff, RunStatus, RunSummary, Totals } from "../analysis/types.ts";
import { RetakeError, systemCode } from "../base/errors.ts";
import { ProviderHistory } from "../providers/history.ts";
import { loadConfig } from "../storage/config.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import { Store, type StoreOption } from "../storage/store.ts";
import type { Message, ToolCall, Usage } from "../tape/messages.ts";
import { compareRuns, withRun } from "./runs.ts";

/** One model call that was answered, with the tool calls that it asked for. */
export interface Turn {
  /** From 1. */
  iteration: number;
  step: number;
  /** The tool step that a sub-agent's turn ran inside. */
  parent: number | null;
  model: string | null;
  /** What the model saw, without its reply. Built each time it is read. */
  readonly messages: Message[];
  toolCalls: ToolCall[];
  responseText: string;
  usage: Usage | null;
  costUsd: number | null;
}

export interface InspectedRun {
  runId: string;
  status: RunStatus;
  completed: boolean;
  /** The text of the last top-level turn, or `null` where there is no turn. */
  finalText: string | null;
  /** The calls that models asked for, whether or not they ran. */
  totalToolCalls: number;
  totals: Totals;
  turns: Turn[];
  findings: Finding[];
}

/** A call's messages, as edits to those of the call before it. */
interface History {
  before: History | undefined;
  edits: MessageEdit[];
}

/** A run as turns, in memory linear in its tape. `run` is an id, a prefix, a name, `last` or a path. */
export async function inspectRun(run: string, options: StoreOption = {}): Promise<InspectedRun> {
  return withRun(new Store(options), run, inspectTape);
}

/** The summary of each run, newest first. A tape whose header cannot be read is left out. */
export async function listRuns(options: StoreOption = {}): Promise<RunSummary[]> {
  const store = new Store(options);
  const { prices } = loadConfig();
  const summaries = store.ids().flatMap((id) => {
    try {
      const tape = store.open(id);
      try {
        return summarize(tape, {
          prices,
          isWriterAlive,
          sidecar: store.sidecar(id),
          linkedRuns: () => linkedRuns(store, id),
        });
      } finally {
        tape.close();
      }
    } catch (error) {
      if (error instanceof RetakeError || systemCode(error)) return [];
      throw error;
    }
  });
  return summaries.sort((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
}

export async function diffRuns(a: string, b: string, options: StoreOption = {}): Promise<RunDiff> {
  return (await compareRuns(new Store(options), a, b)).diff;
}

function inspectTape({ tape, options }: OpenedRun): InspectedRun {
  const builder = new OutlineBuilder(tape, options);
  const histories = new Map<number | null, History>();
  const items = new ProviderHistory();
  const turns: Turn[] = [];
  for (const step of builder.scanner.steps()) {
    builder.add(step);
    const { view, call } = step;
    if (view.kind !== "model" || !call || !isConversational(call)) continue;
    const edits = call.changes.edits.map((edit) => ({
      ...edit,
      added: withBlobs(tape, resolveItems(items, edit.added), options),
    }));
    const history = { before: histories.get(call.changes.previous), edits };
    histories.set(view.n, history);
    if (call.reply.items) rememberItems(items, call.reply);

    // An attempt that brought no reply, such as a rate limit, is a step but not a turn.
    if (view.status !== "ok" && call.reply.parts.length === 0) continue;
    const { n, parent, model, toolCalls, text, usage, costUsd } = withBlobs(tape, view, options);
    turns.push({
      iteration: turns.length + 1,
      step: n,
      parent,
      model,
      get messages() {
        return messagesOf(history);
      },
      toolCalls,
      responseText: text,
      usage,
      costUsd,
    });
  }
  const { summary, findings } = builder.outline();
  return {
    runId: summary.id,
    status: summary.status,
    completed: summary.status === "completed",
    finalText: (turns.findLast(({ parent }) => parent === null) ?? turns.at(-1))?.responseText ?? null,
    totalToolCalls: turns.reduce((sum, turn) => sum + turn.toolCalls.length, 0),
    totals: summary.totals,
    turns,
    findings,
  };
}

function messagesOf(history: History): Message[] {
  const chain: History[] = [];
  for (let link: History | undefined = history; link; link = link.before) chain.push(link);
  const messages: Message[] = [];
  for (const { at, removed, added } of chain.reverse().flatMap(({ edits }) => edits)) {
    const after = messages.splice(at).slice(removed.length);
    for (const message of added.concat(after)) messages.push(message);
  }
  return messages;
}

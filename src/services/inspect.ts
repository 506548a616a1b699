import { type CallEdits, messagesAt, ReplyItems } from "../analysis/history/rebuild.ts";
import { isConversational } from "../analysis/model-call.ts";
import { type OpenedRun, withBlobs } from "../analysis/options.ts";
import { OutlineBuilder } from "../analysis/outline.ts";
import type { Finding, RunDiff, RunStatus, RunSummary, Totals } from "../analysis/types.ts";
import type { RunQuery } from "../storage/catalog/types.ts";
import { Store, type StoreOption } from "../storage/store.ts";
import type { Message, ToolCall, Usage } from "../tape/messages.ts";
import { matchingRuns, withLocalRuns } from "./catalog.ts";
import { readingConfig, storedFilter } from "./labels.ts";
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
  costIsLowerBound?: true;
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

/** The filters of `retake list`. Every one that is given must hold. */
export interface ListOptions
  extends StoreOption,
    Pick<RunQuery, "name" | "tags" | "status" | "model" | "tool" | "errors" | "sort"> {
  session?: string | undefined;
  user?: string | undefined;
}

/**
 * Reads a run as a list of turns. `run` is an id, a prefix of one, a name, `last` or the path of a tape.
 *
 * @example
 * const { turns, finalText } = await inspectRun("last");
 * for (const { iteration, toolCalls } of turns) console.log(iteration, toolCalls.map(({ name }) => name));
 *
 * @throws {RetakeError} With the code `unknown_run`, `damaged_tape` or `newer_format`.
 */
export async function inspectRun(run: string, options: StoreOption = {}): Promise<InspectedRun> {
  return withRun(new Store(options), run, inspectTape);
}

/**
 * The summary of each run, newest first, as `retake list --json` prints them. A damaged tape is marked with
 * `damage`, and a file that is not a tape is left out.
 *
 * @example
 * const failed = (await listRuns()).filter(({ status }) => status === "failed");
 *
 * @throws {RetakeError} With the code `bad_input` if retake.config.json is not valid.
 */
export async function listRuns({ dir, ...filter }: ListOptions = {}): Promise<RunSummary[]> {
  return withLocalRuns(new Store({ dir }), async ({ store }) => {
    const labels = storedFilter(filter, readingConfig(store.folder));
    const summaries: RunSummary[] = [];
    for await (const summary of matchingRuns(store, { ...filter, ...labels })) summaries.push(summary);
    return summaries;
  });
}

/**
 * Compares two runs step by step. Each is named as for `inspectRun`.
 *
 * @example
 * const { identical, firstDifference } = await diffRuns("tapes/refund.retake", "last");
 * if (!identical) console.log(`The runs differ from step ${firstDifference}`);
 *
 * @throws {RetakeError} With the code `unknown_run`, `damaged_tape` or `newer_format`.
 */
export async function diffRuns(a: string, b: string, options: StoreOption = {}): Promise<RunDiff> {
  return (await compareRuns(new Store(options), a, b)).diff;
}

function inspectTape({ tape, options }: OpenedRun): InspectedRun {
  const builder = new OutlineBuilder(tape, options);
  const edits = new Map<number, CallEdits>();
  const items = new ReplyItems();
  const turns: Turn[] = [];
  for (const step of builder.scanner.steps()) {
    builder.add(step);
    const { view, call } = step;
    if (view.kind !== "model" || !call || !isConversational(call)) continue;
    const { previous } = call.changes;
    edits.set(view.n, { previous, edits: withBlobs(tape, items.resolveEdits(call.changes.edits), options) });
    items.add(call.reply);

    // An attempt that brought no reply, such as a rate limit, is a step but not a turn.
    if (view.status !== "ok" && call.reply.parts.length === 0) continue;
    const { n, parent, model, toolCalls, text, usage, costUsd } = withBlobs(tape, view, options);
    turns.push({
      iteration: turns.length + 1,
      step: n,
      parent,
      model,
      get messages() {
        return messagesAt(n, (step) => edits.get(step));
      },
      toolCalls,
      responseText: text,
      usage,
      costUsd,
      ...(view.costIsLowerBound && { costIsLowerBound: true }),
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

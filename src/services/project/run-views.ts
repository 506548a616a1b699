import { readContext } from "../../analysis/context.ts";
import { blameIn } from "../../analysis/paged-outline.ts";
import { readRaw, readStep } from "../../analysis/step-detail.ts";
import type { CallStep, RawExchange } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { isRecord, type Json } from "../../base/json.ts";
import { textOf } from "../../tape/messages.ts";
import { stepDetail } from "../runs.ts";
import type { OpenRun } from "./open-run.ts";
import type { Project } from "./project.ts";
import type { ForkDefaults, RunView, StepDetailView, StepPage } from "./types.ts";

/** Views of an open run, each small enough for one request however long the run is. */

export const RECENT_MESSAGES = 30;

export class UnknownStep extends RetakeError {
  constructor(n: string | number, lastStep: number) {
    const hint = lastStep === 0 ? "It has no steps at all." : `Its steps are numbered 1 to ${lastStep}.`;
    super("bad_usage", `This run has no step ${n}`, { hint });
  }
}

export async function runView({ runs, jobs }: Project, id: string): Promise<RunView> {
  const { outline, state, revision, progress } = await runs.get(id);
  const command = jobs?.commandOf(id) ?? null;
  return { ...outline.head, blame: blameIn(state.sidecar), revision, progress, command };
}

export function stepPage({ outline }: OpenRun, page: number): StepPage {
  return {
    steps: outline.page(page)?.steps ?? [],
    next: page + 1 < outline.head.pages.length ? page + 1 : null,
  };
}

/** The context holds only the most recent messages, unless `whole` is set. */
export async function stepDetailView(
  run: OpenRun,
  n: string | number,
  whole = false,
): Promise<StepDetailView> {
  const { row, remarks } = await findStep(run, n);
  const { step, context, changes } = stepDetail(run, row.n, { row, ownContextOnly: true });
  if (step.kind !== "model") return { step, ...remarks, context: null, changes: null };

  const omitted = whole ? 0 : Math.max(0, context.messages.length - RECENT_MESSAGES);
  return {
    step,
    ...remarks,
    context: { ...context, messages: context.messages.slice(omitted), omitted },
    changes: changes?.previous === null ? { ...changes, edits: [] } : changes,
  };
}

/** `null` for a step that has no HTTP exchange. */
export async function rawExchangeView(run: OpenRun, n: string | number): Promise<RawExchange | null> {
  const { row } = await findStep(run, n);
  return readRaw(run.tape, row.n, run.options);
}

export async function forkDefaults(run: OpenRun, n: string | number): Promise<ForkDefaults> {
  const { row } = await findStep(run, n);
  // The user may send the result back as it is, so its blobs are filled in.
  const step = readStep(run.tape, row.n, {}, row);
  const { model, messages } = readContext(run.tape, row.n, run.options);
  const system = messages.filter(({ role }) => role === "system").map(({ parts }) => textOf(parts));
  const result = step.kind === "process" ? scriptedCommand(step) : "result" in step ? step.result : null;
  return {
    kind: step.kind,
    result: step.kind === "model" ? step.text : (result ?? null),
    toolCalls: step.kind === "model" ? step.toolCalls : [],
    system: system.join("\n\n"),
    model: model ?? "",
    isInferred: row.inferred === true,
    ...stepsBefore(run, row.n),
    nextStep: stepAfter(run, row.n),
  };
}

/** A command's output in the form that a fork takes. */
function scriptedCommand({ written = [], result }: CallStep): Json {
  const textOf = (descriptor: number) => written.find(({ fd }) => fd === descriptor)?.text ?? "";
  return { stdout: textOf(1), stderr: textOf(2), code: (isRecord(result) ? result.code : undefined) ?? 1 };
}

async function findStep(run: OpenRun, n: string | number) {
  const found = await run.step(Number(n));
  if (found) return found;
  throw new UnknownStep(n, run.outline.head.lastStep);
}

function stepAfter({ outline }: OpenRun, n: number): number | null {
  const inside = new Set<number | null>([n]);
  const { pages } = outline.head;
  for (let page = pages.findLastIndex(({ firstStep }) => firstStep <= n); page < pages.length; page++) {
    for (const row of outline.page(page)?.steps ?? []) {
      if (row.n > n && !inside.has(row.parent)) return row.n;
      if (row.n > n) inside.add(row.n);
    }
  }
  return null;
}

/** Sorts the tools and commands before step `n` by whether a fork runs them again. */
function stepsBefore(
  { outline }: OpenRun,
  n: number,
): Pick<ForkDefaults, "skippedTools" | "rerunTools" | "rerunCommands"> {
  const rows = outline.head.pages.flatMap(
    ({ firstStep }, index) => (firstStep <= n && outline.page(index)?.steps) || [],
  );
  const enclosing = new Set([n]);
  const callingModel = new Set<number | null>();
  for (const row of rows.toReversed()) {
    if (enclosing.has(row.n) && row.parent !== null) enclosing.add(row.parent);
    if (row.kind === "model") callingModel.add(row.parent);
  }

  const [skipped, tools, commands] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const insideSkipped = new Set<number | null>();
  for (const row of rows.filter((one) => one.n < n)) {
    const isSkipped = row.kind === "tool" && !row.inferred && !enclosing.has(row.n);
    if (isSkipped || insideSkipped.has(row.parent)) {
      insideSkipped.add(row.n);
      if (row.kind === "tool") skipped.add(row.label);
    } else if (row.inferred) tools.add(row.label);
    else if (row.kind === "process" && callingModel.has(row.n)) commands.add(row.label);
  }
  return { skippedTools: [...skipped], rerunTools: [...tools], rerunCommands: [...commands] };
}

import { withoutType } from "../analysis/annotations.ts";
import { readChanges, readContext } from "../analysis/context.ts";
import { derivedDecisions } from "../analysis/decisions.ts";
import { diffTapes } from "../analysis/diff/diff.ts";
import { type OpenedRun, withBlobs } from "../analysis/options.ts";
import { explicitDecisions, readOutline, summarize } from "../analysis/outline.ts";
import { isDamage, scanSteps } from "../analysis/scanner.ts";
import { readRaw, readStep } from "../analysis/step-detail.ts";
import type {
  ContextChanges,
  Outline,
  OutlineRow,
  RawExchange,
  RunDiff,
  RunSummary,
  StepContext,
  StepView,
} from "../analysis/types.ts";
import { requireStart } from "../analysis/view-record.ts";
import { reasonsOf } from "../analysis/why.ts";
import { RetakeError } from "../base/errors.ts";
import { loadConfig } from "../storage/config.ts";
import { findRun } from "../storage/find-run.ts";
import { FolderRunStore } from "../storage/folder-run-store.ts";
import { isWriterAlive } from "../storage/liveness.ts";
import type { RunStore } from "../storage/run-store.ts";
import type { Store } from "../storage/store.ts";
import { Tape } from "../tape/tape.ts";

/** Reading runs: what `show`, `why`, `diff`, the HTTP API and the library all answer from. */

/** A tape and the options for its views. A caller that keeps runs open, as the server does, passes its own. */
export type ViewedRun = Pick<OpenedRun, "tape" | "options">;

export interface StepDetail {
  step: StepView;
  /** What the model saw. For any other kind of step, the conversation that led to it. */
  context: StepContext;
  /** What changed since the previous model call. `null` unless the step is a model call. */
  changes: ContextChanges | null;
}

export interface StepDetailOptions {
  /** The step's outline row, which saves a search for its hook verdicts. */
  row?: OutlineRow | undefined;
  /** Leaves `context` empty unless the step is a model call, which saves a backward search of the tape. */
  ownContextOnly?: boolean | undefined;
}

const NO_CONTEXT: StepContext = {
  step: null,
  model: null,
  messages: [],
  tools: [],
  settings: {},
  partial: false,
};

type Use<Result> = (opened: OpenedRun) => Result | Promise<Result>;

/**
 * Opens a run of any store with its sidecar and the project's prices, and closes it when `use` has finished. `id` is
 * never taken for a path, so it may come from a request.
 */
export async function withStoredRun<Result>(store: RunStore, id: string, use: Use<Result>): Promise<Result> {
  const { prices } = loadConfig();
  const state = await store.state(id);
  const linkedRuns = state && (await store.linkedRuns(id));
  const tape = state && (await store.open(id));
  if (!tape) throw new RetakeError("unknown_run", `There is no run ${JSON.stringify(id)}`);
  const options = { prices, sidecar: state.sidecar, linkedRuns, isWriterAlive: () => state.stage === "live" };
  return closingAfter({ tape, options, isInStore: true }, use);
}

/** As `withStoredRun`, for a run as a local user names it: an id, a prefix of one, a name, `last` or a tape's path. */
export async function withRun<Result>(folder: Store, run: string, use: Use<Result>): Promise<Result> {
  const { id, path } = findRun(folder, run);
  if (id !== undefined) return withStoredRun(new FolderRunStore(folder), id, use);
  const options = { prices: loadConfig().prices, isWriterAlive };
  return closingAfter({ tape: Tape.open(path), options, isInStore: false }, use);
}

async function closingAfter<Result>(opened: OpenedRun, use: Use<Result>): Promise<Result> {
  try {
    return await use(opened);
  } finally {
    opened.tape.close();
  }
}

/** The same run, whose views keep `<blob:HASH>` markers in place of images and other binary content. */
export function withLazyBlobs<Run extends ViewedRun>(run: Run, lazyBlobs = true): Run {
  return { ...run, options: { ...run.options, lazyBlobs } };
}

export function runSummary(store: Store, run: string): Promise<RunSummary> {
  return withRun(store, run, ({ tape, options }) => summarize(tape, options));
}

/** A damaged tape is outlined up to the damage, which is then in `damage`. Throws if the run has no `step`. */
export function runOutline({ tape, options }: ViewedRun, step?: number) {
  const outline = readOutline(tape, options);
  if (step !== undefined && !outline.rows.some(({ n }) => n === step)) requireStart(tape, step);
  return outline;
}

export function stepDetail(
  { tape, options }: ViewedRun,
  n: number,
  { row, ownContextOnly }: StepDetailOptions = {},
): StepDetail {
  const step = readStep(tape, n, options, row);
  if (ownContextOnly && step.kind !== "model") return { step, context: NO_CONTEXT, changes: null };
  return { step, context: readContext(tape, n, options), changes: readChanges(tape, n, options) };
}

/** Throws for a step that has no HTTP exchange. */
export function rawExchange({ tape, options }: ViewedRun, n: number): RawExchange {
  const raw = readRaw(tape, n, options);
  if (raw) return raw;
  throw new RetakeError("bad_usage", `Step ${n} has no HTTP exchange to show`, {
    hint: "Tool steps and imported calls have none. Leave out --raw.",
  });
}

/**
 * A whole run as `show --json` prints it, with the detail of `step` if one is given. `steps` and `decisions` are
 * generators that each read the tape again, so that only one payload is in memory at a time.
 */
export function runReport(
  run: ViewedRun,
  { summary, input, output, rows, notes, findings }: Outline,
  { step, raw }: { step?: number | undefined; raw?: boolean | undefined } = {},
) {
  const { tape, options } = run;
  function* steps() {
    try {
      for (const { view } of scanSteps(tape, options)) yield view;
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
  }
  function* decisions() {
    yield* withBlobs(tape, explicitDecisions(notes), options);
    if (rows.some(({ calls }) => calls?.length)) yield* derivedDecisions(tape, options);
  }
  return {
    ...summary,
    input: withBlobs(tape, input, options),
    output: withBlobs(tape, output, options),
    steps: steps(),
    decisions: decisions(),
    notes: withBlobs(tape, notes, options).filter(({ type }) => type !== "decision"),
    findings,
    blame: options.sidecar?.blame,
    linkedRuns: (options.linkedRuns?.() ?? []).map(({ id }) => id),
    ...(step !== undefined && stepReport(run, step, raw)),
  };
}

function stepReport(run: ViewedRun, n: number, raw = false) {
  const { step, context, changes } = stepDetail(run, n);
  const { messages, tools, settings, partial } = context;
  return { step, messages, tools, settings, partial, changes, raw: raw ? rawExchange(run, n) : undefined };
}

/** What `why --json` prints. Read `decisions` first: `verdicts` and `notices` fill up as it is read. */
export function reasonsReport(run: OpenedRun, outline: Outline, step?: number) {
  const verdicts: unknown[] = [];
  const notices: unknown[] = [];
  function* decisions() {
    for (const reason of reasonsOf(run, outline, step)) {
      if (reason.type === "decision") yield withoutType(reason);
      if (reason.type === "decision" && reason.derived) verdicts.push(...reason.verdicts);
      if (reason.type === "verdict") verdicts.push(withoutType(reason));
      if (reason.type === "notice") notices.push(withoutType(reason));
    }
  }
  return { id: outline.summary.id, step: step ?? null, decisions: decisions(), verdicts, notices };
}

/** `isInStore` is true if both runs are. */
export function compareRuns(
  store: Store,
  a: string,
  b: string,
  { lazyBlobs = false } = {},
): Promise<{ diff: RunDiff; isInStore: boolean }> {
  return withRun(store, a, (first) =>
    withRun(store, b, (second) => ({
      diff: diffTapes(withLazyBlobs(first, lazyBlobs), withLazyBlobs(second, lazyBlobs)),
      isInStore: first.isInStore && second.isInStore,
    })),
  );
}

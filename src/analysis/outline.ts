import { isRecord } from "../base/json.ts";
import type { TapeEvent } from "../tape/events.ts";
import { LAUNCHER_KEY } from "../tape/linked.ts";
import type { Tape } from "../tape/tape.ts";
import { describeError } from "../tape/values.ts";
import { withoutType } from "./annotations.ts";
import { Findings } from "./findings.ts";
import { labelsOf } from "./labels.ts";
import { isConversational, replyMessages } from "./model-call.ts";
import type { ViewOptions } from "./options.ts";
import { outlineRow } from "./outline-row.ts";
import { requestSummary } from "./request.ts";
import { isDamage, type ScannedStep, Scanner } from "./scanner.ts";
import { isCountedElsewhere, totalsOf } from "./totals.ts";
import type { ExplicitDecision, Failures, Note, Outline, OutlineRow, RunSummary } from "./types.ts";

/** Builds a run's outline event by event, so that a caller can pause a long scan or follow a live tape. */
export class OutlineBuilder {
  readonly scanner: Scanner;
  /** The caller sets this when reading the tape fails, and the summary reports it. */
  damage: Error | undefined;

  readonly #options: ViewOptions;
  readonly #rows = new Map<number, OutlineRow>();
  readonly #findings = new Findings();
  /** By model step: the length of its conversation, its reply included. */
  readonly #messageCounts = new Map<number, number>();

  constructor(tape: Tape, options: ViewOptions = {}) {
    this.#options = options;
    this.scanner = new Scanner(tape, { ...options, lazyBlobs: true });
  }

  /** Returns the step that this event ends, if any. Its blob markers are not filled in. */
  push(event: TapeEvent): ScannedStep | undefined {
    const step = this.scanner.push(event);
    if (step) this.add(step);
    return step;
  }

  /** Adds a step that the caller took from `scanner` itself. */
  add(step: ScannedStep): void {
    this.#setRow(step);
    this.#findings.add(step);
  }

  /** The run as far as it has been read, open steps included. */
  outline(): Outline {
    for (const step of this.scanner.openSteps()) this.#setRow(step);
    const rows = [...this.#rows.values()].sort((a, b) => a.n - b.n);
    for (const row of rows) {
      const parent = row.parent !== null && row.parent < row.n ? this.#rows.get(row.parent) : undefined;
      row.depth = parent ? parent.depth + 1 : 0;
    }
    const { annotations } = this.scanner;
    const outcomes = this.#options.sidecar?.outcomes;
    for (const [id, outcome] of Object.entries(isRecord(outcomes) ? outcomes : {})) {
      if (typeof outcome === "string") annotations.setOutcome(id, outcome);
    }
    const notes = this.#withoutRecordedChildren(annotations.notes);
    return {
      summary: this.#summary(rows, notes),
      input: this.scanner.input,
      output: this.scanner.output,
      rows,
      notes,
      findings: this.#findings.list(),
    };
  }

  get #isLauncher(): boolean {
    return this.scanner.tape.header.parent?.key === LAUNCHER_KEY;
  }

  /** A parent marks every child process as uncaptured. This drops the marks of children that have their own tape. */
  #withoutRecordedChildren(notes: Note[]): Note[] {
    const childOf = (note: Note) =>
      note.type === "uncaptured" && note.what === "process" ? note.target : null;
    if (notes.every((note) => childOf(note) === null)) return notes;
    // A launcher's child has become the run, and is no longer linked to it.
    if (this.#isLauncher) return notes.filter((note) => childOf(note) === null);
    const recorded = new Set<unknown>(this.#options.linkedRuns?.().map(({ parent }) => parent?.key));
    return notes.filter((note) => !recorded.has(childOf(note)));
  }

  #setRow(step: ScannedStep): void {
    const { view, call } = step;
    this.#rows.set(view.n, outlineRow(step));
    if (call && isConversational(call)) {
      this.#messageCounts.set(view.n, call.messageCount + replyMessages(call.reply).length);
    }
  }

  #summary(rows: OutlineRow[], notes: Note[]): RunSummary {
    const { tape, runEnd, latestMs, annotations, input, output } = this.scanner;
    const { header } = tape;
    const turns = rows.filter(({ n }) => this.#messageCounts.has(n));
    const lastTurn = turns.findLast(({ depth }) => depth === 0) ?? turns.at(-1);
    const gaps = notes.flatMap((note) => (note.type === "gap" ? note.reason : []));
    const reused = rows.filter((row) => row.reused);
    const status = runEnd?.status ?? (this.#options.isWriterAlive?.(header) ? "running" : "interrupted");
    return {
      id: header.id,
      name: header.name,
      ...labelsOf(header, annotations.labels, this.#options.sidecar),
      request: requestSummary(input, output),
      createdAt: header.createdAt,
      messageCount: (this.#messageCounts.get(lastTurn?.n ?? 0) ?? 0) + annotations.trailingMessages,
      status,
      forkedFrom: header.forkedFrom ?? null,
      totals: totalsOf(rows.filter((row) => !isCountedElsewhere(header, row))),
      reused: header.forkedFrom || reused.length > 0 ? totalsOf(reused) : null,
      spent: header.forkedFrom ? totalsOf(rows.filter((row) => !row.reused)) : null,
      stepCount: rows.length,
      failedSteps: rows.filter((row) => row.status === "error").length,
      failures: failuresIn(rows),
      durationMs: latestMs,
      models: [...new Set(rows.flatMap((row) => (row.kind === "model" ? row.label : row.model) || []))],
      exitCode: runEnd?.exitCode ?? null,
      signal: runEnd?.signal ?? null,
      error: runEnd?.error === undefined ? null : describeError(runEnd.error),
      command: header.command,
      gitCommit: header.gitCommit,
      parent: header.parent
        ? {
            run: header.parent.run,
            step: header.parent.step ?? null,
            unlisted: header.parent.unlisted,
            isLauncher: this.#isLauncher || undefined,
          }
        : null,
      startup: header.startup,
      patches: header.patches ?? null,
      replayable: !header.origin && !this.damage && gaps.length === 0,
      origin: header.origin ?? null,
      uncaptured: notes.flatMap((note) =>
        note.type === "uncaptured" ? { what: note.what, target: note.target } : [],
      ),
      gaps,
      // A live tape may end in a line that is still being written.
      torn: tape.isTorn && status !== "running",
      damage: this.damage?.message ?? null,
    };
  }
}

function failuresIn(rows: OutlineRow[]): Failures[] {
  const byTool = new Map<string | null, Failures>();
  for (const { n, kind, label } of rows.filter(({ status }) => status === "error")) {
    const tool = kind === "tool" ? label : null;
    const failures = byTool.get(tool) ?? { tool, count: 0, firstStep: n };
    failures.count++;
    byTool.set(tool, failures);
  }
  return [...byTool.values()];
}

/**
 * One pass over a tape. `onStep` sees each step as it ends, then those left open. Damage does not throw:
 * the outline covers what comes before it, and `summary.damage` says where it is.
 */
export function readOutline(
  tape: Tape,
  options: ViewOptions = {},
  onStep?: (step: ScannedStep) => void,
): Outline & { damage: Error | undefined } {
  const builder = new OutlineBuilder(tape, options);
  try {
    for (const event of tape.events()) {
      const step = builder.push(event);
      if (step) onStep?.(step);
    }
  } catch (error) {
    if (!isDamage(error)) throw error;
    builder.damage = error;
  }
  if (onStep) for (const step of builder.scanner.openSteps()) onStep(step);
  return { ...builder.outline(), damage: builder.damage };
}

export function summarize(tape: Tape, options: ViewOptions = {}): RunSummary {
  return readOutline(tape, options).summary;
}

export function explicitDecisions(notes: Note[]): ExplicitDecision[] {
  return notes.flatMap((note) => (note.type === "decision" ? withoutType(note) : []));
}

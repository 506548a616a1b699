import { createHash } from "node:crypto";
import { isRecord, type Json } from "../base/json.ts";
import type { TapeEvent } from "../tape/events.ts";
import type { Message } from "../tape/messages.ts";
import type { Tape } from "../tape/tape.ts";
import { TRAILING_MESSAGES } from "./annotations.ts";
import { isMessage } from "./model-call.ts";
import type { ViewOptions } from "./options.ts";
import { OutlineBuilder } from "./outline.ts";
import type { Finding, InputView, Note, Outline, OutlineRow, RunSummary } from "./types.ts";

/** A run as the web app reads it: a head of bounded size, and its steps in pages. */

/** Increase this whenever the types below change, because outlines are cached on disk. */
export const OUTLINE_VERSION = 5;

const PAGE_SIZE = 500;
const HEAD_NOTES = 500;
const HEAD_STEPS_PER_FINDING = 20;
const HEAD_MESSAGES = 50;
const HEAD_FINDINGS = 100;
const STDOUT_CHARACTERS = 50_000;

export type Mark = "finding" | "blocked" | "allowed" | "decision" | "input" | "notice";

export interface StepRow extends OutlineRow {
  marks: Mark[];
}

/** The notes and findings of one step. */
export interface Remarks {
  notes: Note[];
  findings: Pick<Finding, "kind" | "message">[];
}

export interface OutlinePage {
  steps: StepRow[];
  remarks: Record<number, Remarks>;
}

export interface OutlineHead {
  summary: RunSummary;
  /** The step to select first: the first failure, else the fork point, else the last step. 0 if there are no steps. */
  opensAt: number;
  lastStep: number;
  /** From the start of the first step to the end of the last, without the program's own start-up and exit. */
  stepsMs: [from: number, to: number];
  /** How long at least one step was under way. */
  busyMs: number;
  pages: { firstStep: number; revision: string }[];
  findings: (Finding & { count: number })[];
  findingCount: number;
  /** The first notes, without verdicts that allowed a call. `step` is the step that shows the note, or 0. */
  notes: { step: number; note: Note }[];
  noteCount: number;
  /** An import's last messages, which no model call saw. */
  trailingMessages: Message[];
  /** The end of what the program printed. */
  stdout: string;
  input?: InputView | undefined;
  output?: InputView | undefined;
  /** What a recorded function returned. */
  value?: Json | undefined;
}

/** What the web app shows of the last `retake blame` on a run. */
export interface BlameView {
  step: number | null;
  check: string;
  message: string;
  probes: { step: number; trials: number; passes: number; interval: [low: number, high: number] }[];
}

export interface PagedOutline {
  head: OutlineHead;
  page(index: number): OutlinePage | undefined;
}

export class PagedOutlineBuilder extends OutlineBuilder {
  #stdout = "";
  #trailingMessages: Message[] = [];

  override push(event: TapeEvent) {
    if (event.type === "stdout") {
      this.#stdout += this.scanner.tape.bytesOf(event).toString();
      if (this.#stdout.length > 2 * STDOUT_CHARACTERS) this.#stdout = this.#stdout.slice(-STDOUT_CHARACTERS);
    }
    if (event.type === "notice" && event.name === TRAILING_MESSAGES && event.step === undefined) {
      const messages: unknown[] = [event.detail?.messages].flat();
      this.#trailingMessages = messages.filter(isMessage).slice(-HEAD_MESSAGES);
    }
    return super.push(event);
  }

  paged(): PagedOutline {
    const outline = this.outline();
    const { summary, rows, findings } = outline;
    const { runEnd } = this.scanner;
    const pages = pagesOf(outline);
    const notes = outline.notes.filter((note) => note.type !== "verdict" || note.action !== "continue");
    const lastStep = rows.at(-1)?.n ?? 0;
    const head: OutlineHead = {
      summary,
      opensAt: openingStep(outline),
      lastStep,
      stepsMs: stepsSpan(outline),
      busyMs: busyTime(rows),
      pages: pages.map((page) => ({
        firstStep: page.steps[0]?.n ?? 0,
        revision: revisionOf(JSON.stringify(page)),
      })),
      findings: findings.slice(0, HEAD_FINDINGS).map(({ steps, ...finding }) => ({
        ...finding,
        steps: steps.slice(0, HEAD_STEPS_PER_FINDING),
        count: steps.length,
      })),
      findingCount: findings.length,
      notes: notes.slice(0, HEAD_NOTES).map((note) => ({ step: stepOf(note, lastStep), note })),
      noteCount: notes.length,
      trailingMessages: this.#trailingMessages,
      stdout: this.#stdout.slice(-STDOUT_CHARACTERS),
      input: outline.input,
      output: outline.output,
      value: runEnd?.value,
    };
    return { head, page: (index) => pages[index] };
  }
}

/** Reads the whole tape synchronously. */
export function readPagedOutline(tape: Tape, options: ViewOptions): PagedOutline {
  const builder = new PagedOutlineBuilder(tape, options);
  for (const event of tape.events()) builder.push(event);
  return builder.paged();
}

/** A step's row and remarks, from the one page that holds them. */
export function lookUpStep(
  { head, page }: PagedOutline,
  n: number,
): { row: StepRow; remarks: Remarks } | undefined {
  const found = page(head.pages.findLastIndex(({ firstStep }) => firstStep <= n));
  const row = found?.steps.find((step) => step.n === n);
  return row && { row, remarks: found?.remarks[n] ?? { notes: [], findings: [] } };
}

/** The blame result is not part of the cached head, because it changes with every trial. */
export function blameIn(sidecar: ViewOptions["sidecar"]): BlameView | null {
  const blame = sidecar?.blame;
  if (!isRecord(blame) || !Array.isArray(blame.probes)) return null;
  const { step, check, message, probes } = blame;
  return { step, check, message, probes } as BlameView;
}

export function revisionOf(text: string): string {
  return createHash("sha1").update(text).digest().toString("base64url", 0, 9);
}

function pagesOf({ rows, notes, findings }: Outline): OutlinePage[] {
  const byStep = new Map<number, Remarks>();
  function remarksOn(n: number): Remarks {
    const remarks = byStep.get(n) ?? { notes: [], findings: [] };
    byStep.set(n, remarks);
    return remarks;
  }
  for (const note of notes) remarksOn(stepOf(note, rows.at(-1)?.n ?? 0)).notes.push(note);
  for (const { kind, message, steps } of findings) {
    // A failed step shows its own error.
    if (kind !== "tool_error") for (const n of steps) remarksOn(n).findings.push({ kind, message });
  }

  return Array.from({ length: Math.ceil(rows.length / PAGE_SIZE) }, (_, index) => {
    const page: OutlinePage = { steps: [], remarks: {} };
    for (const row of rows.slice(index * PAGE_SIZE, (index + 1) * PAGE_SIZE)) {
      const remarks = byStep.get(row.n);
      page.steps.push({ ...row, marks: remarks ? marksOf(remarks) : [] });
      if (remarks) page.remarks[row.n] = remarks;
    }
    return page;
  });
}

/** Input is shown with the step that it led to. */
function stepOf(note: Note, lastStep: number): number {
  if (note.type === "input") return note.afterStep < lastStep ? note.afterStep + 1 : 0;
  return (note.type === "verdict" ? note.step : null) ?? note.within ?? note.afterStep;
}

function marksOf({ notes, findings }: Remarks): Mark[] {
  const marks = new Set<Mark>(findings.length > 0 ? ["finding"] : []);
  for (const note of notes) {
    if (note.type === "verdict") marks.add(note.action === "continue" ? "allowed" : "blocked");
    else marks.add(note.type === "decision" || note.type === "input" ? note.type : "notice");
  }
  if (marks.has("blocked")) marks.delete("allowed");
  return [...marks];
}

function openingStep({ summary, rows }: Outline): number {
  const last = rows.at(-1)?.n ?? 0;
  if (summary.status === "running") return last;
  const failure = rows.find(({ status, reused }) => status === "error" && !reused);
  return failure?.n ?? Math.min(summary.forkedFrom?.step ?? last, last);
}

function stepsSpan({ summary, rows }: Outline): [from: number, to: number] {
  const ends = rows.map(({ startMs, durationMs }) =>
    durationMs === null ? summary.durationMs : startMs + durationMs,
  );
  return [rows[0]?.startMs ?? 0, ends.reduce((latest, end) => Math.max(latest, end), 0)];
}

function busyTime(rows: OutlineRow[]): number {
  let busyMs = 0;
  let busyUntil = 0;
  for (const { startMs, durationMs } of rows) {
    const end = startMs + (durationMs ?? 0);
    busyMs += Math.max(0, end - Math.max(startMs, busyUntil));
    busyUntil = Math.max(busyUntil, end);
  }
  return busyMs;
}

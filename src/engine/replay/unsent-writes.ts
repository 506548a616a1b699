import { listIn } from "../../base/lists.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { Ending } from "../boundary.ts";
import { type DbArgs, dbArgsOf } from "../kinds/db.ts";
import type { Step } from "../run.ts";
import type { RecordedStep } from "./loaded-tape.ts";
import type { Progress } from "./progress.ts";
import type { Restorer } from "./restorer.ts";

/** Whose database writes a run really sends once it has left its tape. */
export type SentWrites = "all" | "tools" | "none";

/** Says which statements of a fork must change nothing, and finds the answers for those that are not sent. */
export class UnsentWrites {
  readonly #sent: SentWrites;
  readonly #progress: Progress;
  readonly #scrubber: Scrubber;
  readonly #restorer: Restorer;
  readonly #used = new Set<RecordedStep>();
  #byStatement: Map<string, RecordedStep[]> | undefined;

  constructor(sent: SentWrites, progress: Progress, scrubber: Scrubber, restorer: Restorer) {
    this.#sent = progress.mode.isModelOnly ? "none" : sent;
    this.#progress = progress;
    this.#scrubber = scrubber;
    this.#restorer = restorer;
  }

  /** Whether the code in `tool`, or outside all tools, must change no row. */
  withholds(tool: Step | undefined): boolean {
    return this.#sent === "none" || (this.#sent === "tools" && (!tool || tool.isCommand));
  }

  /** The arguments of a statement that must change nothing. `undefined` for any other step. */
  guarded({ call, parent }: Step): DbArgs | undefined {
    const mustBeSent = "mustBeSent" in call && call.mustBeSent;
    return !mustBeSent && this.withholds(parent) ? dbArgsOf(call) : undefined;
  }

  /** The next answer that the same statement had, whatever its parameters, or its last one again. */
  answerFor(step: Step, args: DbArgs): Ending | undefined {
    const progress = this.#progress;
    const all = this.#recorded({ ...args, statement: this.#scrubber.scrub(args.statement) });
    const alike = all.filter(({ parent }) => (parent === undefined) === (step.parent === undefined));
    const key = args.key && this.#scrubber.scrub(args.key);
    const ofKey = key ? all.filter(({ start }) => dbArgsOf(start)?.key === key) : [];
    const candidates =
      [ofKey.filter((one) => alike.includes(one)), ofKey, alike].find((some) => some.length > 0) ?? all;
    const own = progress.recordedOf(step);
    const isFree = (one: RecordedStep) =>
      !this.#used.has(one) && !progress.isBeforeCut(one) && !progress.claims.has(one);
    const recorded = own?.end && !this.#used.has(own) ? own : (candidates.find(isFree) ?? candidates.at(-1));
    const end = recorded?.end;
    // A statement that only controls its connection needs no recorded answer, and must not repeat a failure.
    if (args.access === "control" && end?.outcome !== "ok") return { type: "end", outcome: "ok" };
    if (!recorded || !end) return undefined;
    this.#used.add(recorded);
    const stored = end.outcome === "ok" ? end.result : end.error;
    const errors = "errors" in step.call ? step.call.errors : undefined;
    const value = stored === undefined ? undefined : this.#restorer.value(stored, errors);
    return { type: "end", outcome: end.outcome, value };
  }

  #recorded(args: DbArgs): RecordedStep[] {
    if (!this.#byStatement) {
      this.#byStatement = new Map();
      for (const step of this.#progress.tape.steps.values()) {
        const recorded = step.end && dbArgsOf(step.start);
        if (recorded) listIn(this.#byStatement, keyOf(recorded)).push(step);
      }
    }
    const alike = this.#byStatement.get(keyOf(args)) ?? [];
    const same = alike.filter(({ start }) => dbArgsOf(start)?.statement === args.statement);
    return same.length > 0 ? same : alike;
  }
}

function keyOf({ driver, statement, options, offset }: DbArgs): string {
  return JSON.stringify([driver, withoutBatchSize(statement), options, offset]);
}

/** A batch has a list of parameters for each row. Their number matters only where the rows come back. */
function withoutBatchSize(statement: string): string {
  if (/\bRETURNING\b/i.test(statement)) return statement;
  return statement
    .replace(/[$?]\d+/g, "?")
    .replace(/\?(?:\s*,\s*\?)+/g, "?")
    .replace(/(\([^()]*\))(?:\s*,\s*\1)+/g, "$1");
}

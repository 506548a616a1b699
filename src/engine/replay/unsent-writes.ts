import { listIn } from "../../base/lists.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { recut } from "../../redaction/stream-scrubber.ts";
import type { Call, Delivery } from "../boundary.ts";
import { type DbArgs, dbArgsOf } from "../kinds/db.ts";
import type { Step } from "../run.ts";
import type { LoadedTape, RecordedStep } from "./loaded-tape.ts";
import type { Progress } from "./progress.ts";
import { Restorer } from "./restorer.ts";

/** LangGraph's checkpointers have several such statements, one of them only for an interrupt, and read no answer. */
const SAVES_CHECKPOINT = /\bINSERT [^(]{1,200}\(thread_id, checkpoint_ns, /;

/** Whose database writes a run really sends once it has left its tape. */
export type SentWrites = "all" | "tools" | "none";

export interface StatementSources {
  /** The statement in a call to a database that is reached over HTTP. */
  statementOfRequest?(call: Call): DbArgs | undefined;
  /** Given for a child that started after the cut and follows no tape. Its answers come from these. */
  tapesForAnswers?(): LoadedTape[];
}

interface Answer {
  step: RecordedStep;
  args: DbArgs;
  restorer: Restorer;
}

const BODY_HEADER = /^content-(length|encoding)$/i;

/** Says which statements of a fork must change nothing, and finds the answers for those that are not sent. */
export class UnsentWrites {
  readonly #sent: SentWrites;
  readonly #progress: Progress;
  readonly #scrubber: Scrubber;
  readonly #sources: StatementSources;
  readonly #used = new Set<RecordedStep>();
  /** By driver, and then by the form of the statement. */
  readonly #answers = new Map<string, Map<string, Answer[]>>();

  constructor(sent: SentWrites, progress: Progress, scrubber: Scrubber, sources: StatementSources) {
    this.#sent = progress.mode.isModelOnly ? "none" : sent;
    this.#progress = progress;
    this.#scrubber = scrubber;
    this.#sources = sources;
  }

  /** Whether the code in `tool`, or outside all tools, must change no row. */
  withholds(tool: Step | undefined): boolean {
    return this.#sent === "none" || (this.#sent === "tools" && (!tool || tool.isCommand));
  }

  /** The arguments of a statement that must change nothing. `undefined` for any other step. */
  guarded({ call, parent }: Step): DbArgs | undefined {
    if (("mustBeSent" in call && call.mustBeSent) || !this.withholds(parent)) return undefined;
    return dbArgsOf(call) ?? this.#sources.statementOfRequest?.(call);
  }

  /** The next answer that the same statement had, whatever its parameters, or its last one again. */
  answerFor(step: Step, args: DbArgs): Delivery[] | undefined {
    const answer = this.#choose(step, args);
    // A statement that only controls its connection needs no recorded answer, and must not repeat a failure.
    if (args.access === "control" && answer?.step.end?.outcome !== "ok")
      return [{ type: "end", outcome: "ok" }];
    if (!answer) return undefined;
    this.#used.add(answer.step);
    return deliveriesOf(answer, step.call);
  }

  #choose(step: Step, args: DbArgs): Answer | undefined {
    const progress = this.#progress;
    const { statement, key } = this.#scrubbed(args);
    const ofForm = this.#answersOf(args.driver, step.call).get(keyOf({ ...args, statement })) ?? [];
    const same = ofForm.filter((one) => one.args.statement === statement);
    const all = same.length > 0 ? same : ofForm;
    const recorded = progress.recordedOf(step);
    const own = all.find((one) => one.step === recorded && !this.#used.has(recorded));
    if (own) return own;
    const isAlike = (one: Answer) => (one.step.parent === undefined) === (step.parent === undefined);
    const ofKey = key ? all.filter((one) => one.args.key === key) : [];
    const candidates =
      [ofKey.filter(isAlike), ofKey, all.filter(isAlike)].find((some) => some.length > 0) ?? all;
    const isFree = ({ step: one }: Answer) =>
      !this.#used.has(one) && !progress.isBeforeCut(one) && !progress.claims.has(one);
    return candidates.find(isFree) ?? candidates.at(-1);
  }

  #scrubbed(args: DbArgs): DbArgs {
    const scrubber = this.#scrubber;
    const key = args.key && scrubber.scrub(args.key);
    return { ...args, statement: scrubber.scrub(args.statement), ...(key && { key }) };
  }

  /** `sample` is a call of that driver. */
  #answersOf(driver: string, sample: Call): Map<string, Answer[]> {
    const known = this.#answers.get(driver);
    if (known) return known;
    const answers = new Map<string, Answer[]>();
    const { tape: own, folders } = this.#progress;
    for (const { tape, steps } of this.#sources.tapesForAnswers?.() ?? [own]) {
      const restorer = new Restorer(tape, this.#scrubber.secrets, folders);
      for (const step of steps.values()) {
        const args = step.end && (dbArgsOf(step.start) ?? this.#requestIn(step, restorer, sample));
        if (args?.driver === driver) listIn(answers, keyOf(args)).push({ step, args, restorer });
      }
    }
    this.#answers.set(driver, answers);
    return answers;
  }

  /** A tape holds few of the headers by which a database is known, so those of `sample` stand in. */
  #requestIn({ kind, start }: RecordedStep, restorer: Restorer, sample: Call): DbArgs | undefined {
    if (!("url" in sample) || start.kind !== "http" || kind.callsModel?.(start)) return undefined;
    const { call } = kind.restore(start, restorer);
    const args = "url" in call && this.#sources.statementOfRequest?.({ ...call, headers: sample.headers });
    return args ? this.#scrubbed(args) : undefined;
  }
}

function keyOf({ statement, options, offset }: DbArgs): string {
  return JSON.stringify([formOf(statement), options, offset]);
}

/** Statements of one form may have each other's answer, unless rows come back. */
function formOf(statement: string): string {
  if (/\bRETURNING\b/i.test(statement)) return statement;
  return SAVES_CHECKPOINT.test(statement) ? "checkpoint" : withoutBatchSize(statement);
}

/** A batch has a list of parameters for each row. */
function withoutBatchSize(statement: string): string {
  return statement
    .replace(/[$?]\d+/g, "?")
    .replace(/\?(?:\s*,\s*\?)+/g, "?")
    .replace(/(\([^()]*\))(?:\s*,\s*\1)+/g, "$1");
}

function deliveriesOf({ step: { response, chunks, end }, restorer }: Answer, call: Call): Delivery[] {
  const stored = end?.outcome === "ok" ? end.result : end?.error;
  const errors = "errors" in call ? call.errors : undefined;
  const value = stored === undefined ? undefined : restorer.value(stored, errors);
  const ending: Delivery = { type: "end", outcome: end?.outcome ?? "ok", value };
  if (!response) return [ending];
  const { status, statusText = "" } = response;
  const headers = restorer.headers(response.headers).filter(([name]) => !BODY_HEADER.test(name));
  const bytes = Buffer.concat(recut(chunks, restorer.bytes));
  const body: Delivery[] = bytes.length > 0 ? [{ type: "data", bytes }] : [];
  return [{ type: "response", status, statusText, headers }, ...body, ending];
}

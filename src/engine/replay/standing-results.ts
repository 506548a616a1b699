import { asText, digestOf, preview } from "../../analysis/values.ts";
import { canonicalJson, type Json, tryParseJson } from "../../base/json.ts";
import { looksLikeJson } from "../../base/json-text.ts";
import { listIn } from "../../base/lists.ts";
import { decodeRequest, protocolOf } from "../../providers/index.ts";
import { type ResultPart, resultsIn, type ToolResult, withResults } from "../../providers/tool-results.ts";
import { differsOnlyInSecrets } from "../../redaction/comparison.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { commonEnds } from "../../tape/delta.ts";
import type { StoredCall } from "../kinds/step-kind.ts";
import type { Step } from "../run.ts";
import { describeStep } from "./loaded-tape.ts";
import type { Progress } from "./progress.ts";
import type { Volatile } from "./volatile/volatile.ts";

const BLANK: ToolResult = { result: "" };
/** How much of two results is quoted, and how much of that comes before their first difference. */
const QUOTED = { length: 60, lead: 20 };

/**
 * The results that stand for inferred tools which ran again. The program keeps its own in its history, so those are
 * left out when a request is matched, and replaced when one is sent.
 */
export class StandingResults {
  readonly #progress: Progress;
  readonly #scrubber: Scrubber;
  readonly #volatile: Volatile;
  readonly #isStrict: boolean;
  /** By a carried result, what stands for each time it came. `undefined` where it stands itself. */
  readonly #standing = new Map<string, (ToolResult | undefined)[]>();
  readonly #replacedIds = new Set<string>();
  readonly #uncomparedIds = new Set<string>();

  /** With `isStrict` the tools really run, and only a result that a fork was given stands. */
  constructor(progress: Progress, scrubber: Scrubber, volatile: Volatile, { isStrict = false }) {
    this.#progress = progress;
    this.#scrubber = scrubber;
    this.#volatile = volatile;
    this.#isStrict = isStrict;
  }

  get replacesAny(): boolean {
    return this.#replacedIds.size > 0;
  }

  /** An inferred step has ended with `result`, and the program's request holds `carried`. */
  note(step: Step, carried: ResultPart, result: ToolResult): void {
    const progress = this.#progress;
    const recorded = step.origin === "served" ? progress.recordedOf(step) : undefined;
    const isFromTool = recorded !== undefined && !recorded.end?.injected;
    const [was, is] = [this.#storedText(result), this.#storedText(carried)];
    const differs = was !== is && !differsOnlyInSecrets(was, is, this.#scrubber);
    const stands = differs && !(this.#isStrict && isFromTool);
    listIn(this.#standing, keyOf(carried)).push(stands ? result : undefined);
    if (stands) this.#replacedIds.add(carried.id);
    if (this.#isStrict || !recorded) return;

    // A fork's requests hold what its own run of the tool gave, which may be neither of the two.
    if (differs || progress.tape.tape.header.forkedFrom) this.#uncomparedIds.add(carried.id);
    const { n } = recorded.start;
    if (!differs || !isFromTool || this.#volatile.isSameOutput(n, jsonOrText(was), jsonOrText(is))) return;
    const message = `step ${n} (${describeStep(recorded)}) gave another result when it ran again, and the recorded one stands: ${changeIn(was, is)}`;
    progress.allow({ reason: "tool_result", step: n, message });
  }

  /** Returns a function that blanks those results in `actual`, and the ones in their places in a recorded request. */
  maskFor(actual: StoredCall): (stored: StoredCall) => StoredCall {
    if (!("url" in actual.start) || this.#uncomparedIds.size === 0) return (stored) => stored;
    const { url } = actual.start;
    let known: boolean[] | undefined;
    return (stored) => {
      known ??= read(url, actual.text).results.map(({ id }) => this.#uncomparedIds.has(id));
      const isBlanked = known;
      if (stored.text === undefined || !isBlanked.includes(true)) return stored;
      const { body, results } = read(url, stored.text);
      const blanks = results.filter((_, place) => isBlanked[place]).map((part) => [part, BLANK] as const);
      return { start: stored.start, text: withResults(stored.text, body, new Map(blanks)) };
    };
  }

  /** A request's body with the results that stand. */
  putInto(url: string, text: string): string {
    if (!this.replacesAny) return text;
    const { body, results } = read(url, text);
    const replaced = new Map<ResultPart, ToolResult>();
    const counts = new Map<string, number>();
    // Ids and results may both repeat. They are counted from the end, since a history loses its start.
    for (const part of results.filter(({ id }) => this.#replacedIds.has(id)).reverse()) {
      const key = keyOf(part);
      const count = (counts.get(key) ?? 0) + 1;
      counts.set(key, count);
      const standing = this.#standing.get(key)?.at(-count);
      if (standing) replaced.set(part, standing);
    }
    return withResults(text, body, replaced);
  }

  #storedText(result: ToolResult): string {
    return this.#progress.folders.comparable(this.#scrubber.redact(textOf(result)));
  }
}

function changeIn(was: string, is: string): string {
  const from = Math.max(0, commonEnds(was, is).prefix - QUOTED.lead);
  const quote = (text: string) => `"${from > 0 ? "…" : ""}${preview(text.slice(from), QUOTED.length)}"`;
  return `${quote(was)} is now ${quote(is)}`;
}

function jsonOrText(text: string): Json {
  return (looksLikeJson(text) && tryParseJson(text)) || text;
}

function textOf({ result, isError }: ToolResult): string {
  if (isError) return `error: ${asText(result)}`;
  return typeof result === "string" ? result : canonicalJson(result);
}

function keyOf(part: ResultPart): string {
  return digestOf([part.id, textOf(part)]);
}

function read(url: string, text: string | undefined): { body: unknown; results: ResultPart[] } {
  const body = tryParseJson(text ?? "");
  const protocol = protocolOf("POST", url, body);
  return { body, results: protocol ? resultsIn(decodeRequest(protocol, url, body).messages) : [] };
}

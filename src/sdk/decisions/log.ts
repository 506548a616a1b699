import { isUtf8 } from "node:buffer";
import { promises as fs } from "node:fs";
import { replaceFile } from "../../base/atomic-write.ts";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { activeRun } from "../host.ts";
import { type Decision, recordChoice, toDecision } from "./decide.ts";
import { type DecisionRecord, readDecisionLine, writeDecisionLine } from "./jsonl.ts";

const NEWLINE = 0x0a;

/**
 * A list of decisions in the order made. Those added during a recording are also on its tape.
 *
 * @example
 * import { DecisionLog } from "retake";
 *
 * const log = new DecisionLog();
 * const id = log.add(["refund", "escalate"], "refund", "Under the limit");
 * log.setOutcome(id, "Customer accepted");
 * await log.toJsonl("decisions.jsonl");
 */
export class DecisionLog {
  /** The record keeps `meta` as text, so that saving changes no number in it. */
  readonly #entries: { decision: Decision; record: DecisionRecord }[] = [];
  readonly #byId = new Map<string, Decision>();
  #lastSave: Promise<unknown> = Promise.resolve();

  /** @throws {RetakeError} `bad_input` if the file cannot be read or any line is malformed. It names the line. */
  static async fromJsonl(path: string | URL): Promise<DecisionLog> {
    const bytes = await fs.readFile(path).catch((error) => {
      throw new RetakeError("bad_input", `cannot read ${path}: ${messageOf(error)}`, { cause: error });
    });
    const log = new DecisionLog();
    for (let start = 0, number = 1; start < bytes.length; number++) {
      const newline = bytes.indexOf(NEWLINE, start);
      const end = newline < 0 ? bytes.length : newline;
      const record = readLine(bytes.subarray(start, end), `${path}:${number}`);
      if (record) log.#append(toDecision(record), record);
      start = end + 1;
    }
    return log;
  }

  get length(): number {
    return this.#entries.length;
  }

  get decisions(): Decision[] {
    return this.#entries.map((entry) => entry.decision);
  }

  /**
   * Returns the new decision's id.
   * @throws {RetakeError} `bad_usage` for the same arguments as `decide`.
   */
  add(options: readonly string[], chosen: string, rationale = "", meta?: unknown): string {
    const record = recordChoice({ options, chosen, rationale, meta });
    this.#append(toDecision(record, activeRun()), record);
    return record.id;
  }

  /** Returns whether there is such a decision. */
  setOutcome(id: string, outcome: string): boolean {
    const decision = this.findById(id);
    decision?.setOutcome(outcome);
    return decision !== undefined;
  }

  /** The first match, since a loaded file may repeat an id. */
  findById(id: string): Decision | undefined {
    return this.#byId.get(id);
  }

  last(): Decision | undefined {
    return this.#entries.at(-1)?.decision;
  }

  isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /**
   * Replaces the file atomically. If saves overlap, the file ends up as the last call wrote it.
   * @throws {RetakeError} `bad_input` if the file cannot be written.
   */
  async toJsonl(path: string | URL): Promise<void> {
    const lines = this.#entries.map(({ decision, record }) =>
      writeDecisionLine({ ...record, outcome: decision.outcome }),
    );
    const save = this.#lastSave.then(() => saveText(path, lines.join("")));
    this.#lastSave = save.catch(() => {});
    await save;
  }

  #append(decision: Decision, record: DecisionRecord): void {
    this.#entries.push({ decision, record });
    if (!this.#byId.has(decision.id)) this.#byId.set(decision.id, decision);
  }
}

function readLine(bytes: Buffer, place: string): DecisionRecord | undefined {
  try {
    if (!isUtf8(bytes)) throw new SyntaxError("the text is not UTF-8");
    // `trim` also removes a byte-order mark.
    const line = bytes.toString().trim();
    return line === "" ? undefined : readDecisionLine(line);
  } catch (error) {
    throw new RetakeError("bad_input", `${place}: ${messageOf(error)}`, {
      hint: "Nothing was loaded. Correct or remove that line.",
    });
  }
}

async function saveText(given: string | URL, text: string): Promise<void> {
  const path = given instanceof URL ? process.getBuiltinModule("node:url").fileURLToPath(given) : given;
  // Writing to a link's target keeps the link, and copying the mode keeps a private file private.
  const target = await fs.realpath(path).catch(() => path);
  const existing = await fs.stat(target).catch(() => undefined);
  const options = { flag: "wx", mode: existing?.mode, flush: true };
  try {
    await replaceFile(target, (temporary) => fs.writeFile(temporary, text, options));
  } catch (error) {
    throw new RetakeError("bad_input", `cannot save ${path}: ${messageOf(error)}`, {
      hint: "Check that its folder exists and can be written. An earlier file there is unchanged.",
      cause: error,
    });
  }
}

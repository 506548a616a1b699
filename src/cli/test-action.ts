import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { EXIT, RetakeError } from "../base/errors.ts";
import { type JunitCase, junitXml } from "../services/suites/junit.ts";
import { checkScorer, loadScorer, programCase, type Scorer } from "../services/suites/program-suite.ts";
import {
  baselineText,
  type CaseResult,
  playSuite,
  type SuiteSettings,
  suiteRules,
} from "../services/suites/suite.ts";
import {
  planTapeTests,
  replayTape,
  type TapeResult,
  type TapeTest,
  type TapeTestOptions,
} from "../services/suites/tape-tests.ts";
import { Store } from "../storage/store.ts";
import { dollars, duration, plural } from "./print/format.ts";
import { printLines, Screen } from "./print/screen.ts";
import { type Colour, printJson, say } from "./terminal.ts";

interface Flags extends SuiteSettings {
  junit?: string;
  timeout: number;
  ignoreStdout?: boolean;
  ignoreField?: string[];
  runTools?: boolean;
  json?: boolean;
  live?: boolean;
  score?: string;
  check?: string;
}

const SUITE_FLAGS = ["score", "check", "passAt", "times", "baseline", "tolerance", "saveBaseline"] as const;
const STDERR_LINES = 12;
const DIFF_COLOURS: Record<string, Colour> = { "-": "red", "+": "green" };

export async function testTapes(paths: string[], command: string[], flags: Flags): Promise<void> {
  const misplaced = flags.live ? undefined : SUITE_FLAGS.find((name) => flags[name] !== undefined);
  if (misplaced) {
    const flag = misplaced.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`);
    throw new RetakeError("bad_usage", `--${flag} belongs to suite mode`, {
      hint: "Add --live to call the model for real, or leave it out to replay.",
    });
  }
  const tests = planTapeTests(paths, command);
  const { runTools, ignoreStdout, ignoreField: ignoreFields } = flags;
  const timeoutMs = Math.ceil(flags.timeout * 1000);
  const options = { store: new Store(), runTools, ignoreStdout, ignoreFields, timeoutMs };
  // A path that cannot be written shows now, and no report of an earlier run is left to be taken for this one's.
  if (flags.junit) writeReport(flags.junit, "");
  await (flags.live ? runSuite : replayAll)(tests, options, flags);
}

async function replayAll(tests: TapeTest[], options: TapeTestOptions, flags: Flags): Promise<void> {
  const screen = new Screen();
  const results: TapeResult[] = [];
  for (const test of tests) {
    const result = await replayTape(test, options);
    results.push(result);
    if (!flags.json) await printLines(replayLines(screen, result));
  }

  const counted = (outcome: TapeResult["outcome"]) => results.filter((one) => one.outcome === outcome).length;
  const totals = {
    identical: counted("identical"),
    diverged: counted("diverged"),
    refused: counted("refused"),
    errors: counted("error"),
  };
  if (flags.junit) writeReport(flags.junit, junitXml("retake", results.map(replayCase)));
  const { errors, ...ran } = totals;
  const parts = Object.entries({ ...ran, "could not be run": errors }).filter(([, count]) => count > 0);
  const summary = `${plural(results.length, "tape")}: ${parts.map(([what, count]) => `${count} ${what}`).join(", ")}`;
  if (flags.json) await printJson({ ...totals, results });
  else await printLines(["", screen.line([[summary, "bold"]])]);

  if (totals.diverged > 0) process.exitCode = EXIT.different;
  else if (totals.refused > 0) process.exitCode = EXIT.refused;
  else if (errors > 0) process.exitCode = EXIT.badInput;
}

async function runSuite(tests: TapeTest[], options: TapeTestOptions, flags: Flags): Promise<void> {
  const screen = new Screen();
  const score = await scorerFor(flags, options.store);
  const cases = tests.map((test) => programCase(test, options, score));
  const rules = suiteRules(flags);
  say(`calling the model live for ${plural(tests.length * rules.times, "run")}.`);
  const suite = await playSuite(
    cases,
    rules,
    (result) => flags.json || printLines(caseLines(screen, result)),
  );

  if (flags.junit) writeReport(flags.junit, junitXml("retake suite", suite.results.map(suiteCase)));
  const { passed, results, averageScore, costUsd, gate } = suite;
  if (gate.blocked) process.exitCode = EXIT.different;
  else if (flags.saveBaseline) writeReport(flags.saveBaseline, baselineText(suite));
  if (flags.json) return printJson(suite);

  const cost = costUsd ? `, ${dollars(costUsd)}` : "";
  const summary = `${passed} of ${results.length} passed, average score ${averageScore.toFixed(2)}${cost}`;
  const lines = ["", screen.line([[summary, "bold"]])];
  if (gate.regressed.length > 0)
    lines.push(...screen.block([], `Passed in the baseline: ${gate.regressed.join(", ")}`));
  if (gate.blocked) lines.push(...screen.block([], [`Blocked: ${gate.reason}.`, "red"]));
  return printLines(lines);
}

function scorerFor({ score, check }: Flags, store: Store): Scorer | Promise<Scorer> {
  if (score !== undefined && check !== undefined) {
    throw new RetakeError("bad_usage", "A run cannot be judged by both --score and --check", {
      hint: "Choose one.",
    });
  }
  if (score !== undefined) return loadScorer(score);
  return check === undefined ? () => true : checkScorer(check, store);
}

function* replayLines(screen: Screen, result: TapeResult): Generator<string> {
  const { tape, outcome, durationMs, stderr } = result;
  const label = { identical: "pass ", diverged: "FAIL ", refused: "FAIL ", error: "ERROR" }[outcome];
  yield screen.line([[label, outcome === "identical" ? "green" : "red"], ` ${tape}`], duration(durationMs));
  if (outcome === "identical") return;
  yield* detailLines(screen, detailOf(result));
  for (const line of stderr.split("\n").filter(Boolean).slice(-STDERR_LINES)) {
    yield screen.line([["      stderr: ", "dim"], line]);
  }
}

function* caseLines(screen: Screen, { name, run, passed, score, note, durationMs }: CaseResult) {
  const figures = `score ${score.toFixed(2)}  ${run ?? ""}  ${duration(durationMs)}`;
  yield screen.line([passed ? ["pass ", "green"] : ["FAIL ", "red"], ` ${name}`], figures);
  if (!passed && note) yield* detailLines(screen, note);
}

function* detailLines(screen: Screen, detail: string): Generator<string> {
  for (const line of detail.split("\n")) {
    const colour = DIFF_COLOURS[line.charAt(0)];
    yield* screen.block(["      "], colour ? [line, colour] : line);
  }
}

function detailOf({ tape, message, divergence, hint }: TapeResult): string {
  // A tape outside the store can be forked or resumed only with its command.
  const advice = hint?.replace(/ RUN([^`]*)`/, (_, rest: string) => ` ${tape}${rest} -- CMD…\``);
  return [message, divergence?.diff, advice].filter(Boolean).join("\n");
}

function replayCase(result: TapeResult): JunitCase {
  const { tape: name, outcome, message, durationMs, stderr } = result;
  if (outcome === "identical") return { name, durationMs };
  const kind = outcome === "error" ? "error" : "failure";
  return {
    name,
    durationMs,
    stderr,
    problem: { kind, type: outcome, message: message ?? "", detail: detailOf(result) },
  };
}

function suiteCase({ name, passed, score, note, durationMs }: CaseResult): JunitCase {
  if (passed) return { name, durationMs };
  const message = note?.split("\n")[0] ?? `Scored ${score}`;
  return { name, durationMs, problem: { kind: "failure", type: "score", message, detail: note ?? "" } };
}

function writeReport(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

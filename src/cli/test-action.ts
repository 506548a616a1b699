import { EXIT, RetakeError } from "../base/errors.ts";
import { cost, duration, plural } from "../base/format.ts";
import { JunitReport } from "../services/suites/junit-report.ts";
import { runProgramSuite } from "../services/suites/program-suite.ts";
import type { CaseResult, SuiteResult, SuiteSettings } from "../services/suites/suite.ts";
import {
  failureText,
  planTapeTests,
  type ReplayReport,
  replayTapes,
  type TapeResult,
} from "../services/suites/tape-tests.ts";
import { Store } from "../storage/store.ts";
import { printLines, Screen } from "./print/screen.ts";
import { type Colour, printJson, say } from "./terminal.ts";

interface Flags extends SuiteSettings {
  junit?: string;
  timeout: number;
  ignoreStdout?: boolean;
  ignoreField?: string[];
  ignoreFile?: string[];
  files?: "today" | "recorded";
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
  const { runTools, ignoreStdout, ignoreField: ignoreFields, ignoreFile: ignoreFiles, files } = flags;
  const timeoutMs = Math.ceil(flags.timeout * 1000);
  const options = { store: new Store(), runTools, ignoreStdout, ignoreFields, ignoreFiles, files, timeoutMs };
  const junit = flags.junit ? new JunitReport(flags.junit) : undefined;
  const screen = new Screen();

  if (flags.live) {
    const suite = await runProgramSuite(tests, options, {
      ...flags,
      onStart: (runs) => say(`calling the model live for ${plural(runs, "run")}.`),
      onResult: (result) => flags.json || printLines(caseLines(screen, result)),
    });
    junit?.writeSuite(suite.results);
    if (suite.gate.blocked) process.exitCode = EXIT.different;
    await (flags.json ? printJson(suite) : printLines(suiteSummaryLines(screen, suite)));
  } else {
    const report = await replayTapes(
      tests,
      options,
      (result) => flags.json || printLines(replayLines(screen, result)),
    );
    junit?.writeReplays(report.results);
    process.exitCode = exitCodeOf(report);
    await (flags.json ? printJson(report) : printLines(replaySummaryLines(screen, report)));
  }
}

function exitCodeOf({ diverged, refused, errors }: ReplayReport): number {
  if (diverged > 0) return EXIT.different;
  if (refused > 0) return EXIT.refused;
  return errors > 0 ? EXIT.badInput : EXIT.done;
}

function replaySummaryLines(screen: Screen, { results, errors, ...counts }: ReplayReport): string[] {
  const parts = Object.entries({ ...counts, "could not be run": errors })
    .filter(([, count]) => count > 0)
    .map(([outcome, count]) => `${count} ${outcome}`);
  return ["", screen.line([[`${plural(results.length, "tape")}: ${parts.join(", ")}`, "bold"]])];
}

function* suiteSummaryLines(screen: Screen, suite: SuiteResult) {
  const { passed, results, averageScore, costUsd, gate } = suite;
  const spent = costUsd ? `, ${cost(suite)}` : "";
  const summary = `${passed} of ${results.length} passed, average score ${averageScore.toFixed(2)}${spent}`;
  yield* ["", screen.line([[summary, "bold"]])];
  if (gate.regressed.length > 0) {
    yield* screen.block([], `Passed in the baseline: ${gate.regressed.join(", ")}`);
  }
  if (gate.blocked) yield* screen.block([], [`Blocked: ${gate.reason}.`, "red"]);
}

function* replayLines(screen: Screen, result: TapeResult): Generator<string> {
  const { tape, outcome, durationMs, stderr } = result;
  const label = { identical: "pass ", diverged: "FAIL ", refused: "FAIL ", error: "ERROR" }[outcome];
  yield screen.line([[label, outcome === "identical" ? "green" : "red"], ` ${tape}`], duration(durationMs));
  if (outcome === "identical") return;
  yield* detailLines(screen, failureText(result));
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

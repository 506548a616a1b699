import { type Command, InvalidArgumentError } from "commander";
import {
  collect,
  filesOption,
  IGNORE_FIELD,
  IGNORE_FILE,
  OTHER_COMMAND,
  RUN,
  RUN_TOOLS,
} from "../arguments.ts";
import { parseCount } from "../quantities.ts";

const JSON_OUTPUT = ["--json", "print the result as JSON"] as const;
const CHECK = [
  "--check <command>",
  "a shell command that reads a run's stdout and exits 0 if it is good",
] as const;

export function addExperimentCommands(program: Command): void {
  program
    .command("blame")
    .description("find the step where a run went wrong, by forking it and checking how each fork turns out")
    .argument(...RUN)
    .argument(...OTHER_COMMAND)
    .requiredOption(...CHECK)
    .option("--times <count>", "forks at each probed step, 3 by default; the boundary gets more", parseCount)
    .option("--max-cost <usd>", "spend no more than this on model calls", parseAmount)
    .option("-y, --yes", "do not ask before starting")
    .option(...RUN_TOOLS)
    .option(...JSON_OUTPUT)
    .action(async (run, command, flags) =>
      (await import("../blame-action.ts")).blameRun(run, command, flags),
    );

  program
    .command("test")
    .description("replay committed tapes against today's code")
    .usage("[options] [path...] [-- <command...>]")
    .argument("[path...]", "tapes, folders or globs; then, after `--`, the program to run")
    .option("--junit <file>", "write the results there as JUnit XML")
    .option("--timeout <seconds>", "end a program that takes longer than this", parseSeconds, 300)
    .option("--ignore-stdout", "do not compare what the program prints")
    .option(...IGNORE_FIELD, collect)
    .option(...IGNORE_FILE, collect)
    .addOption(filesOption())
    .option(...RUN_TOOLS)
    .option(...JSON_OUTPUT)
    .optionsGroup("Suite mode, for prompts that were changed on purpose:")
    .option("--live", "call the model live, serve tools from the tape, and fail if the pass rate falls")
    .option("--score <file>", "a module whose default export scores each run")
    .option(...CHECK)
    .option("--pass-at <score>", "the lowest numeric score that passes, 0.5 by default", parseAmount)
    .option("--times <count>", "run each tape this many times", parseCount)
    .option("--baseline <rate|file>", "the pass rate to compare with, 1 by default", parseBaseline)
    .option("--tolerance <rate>", "how far the pass rate may fall below it, 0 by default", parseAmount)
    .option("--save-baseline <file>", "write this run's pass rates there")
    .action(async (words: string[], flags) => {
      // Commander puts the words before and after `--` in one list.
      const dashes = program.args.indexOf("--");
      const command = dashes < 0 ? [] : program.args.slice(dashes + 1);
      const paths = words.slice(0, words.length - command.length);
      return (await import("../test-action.ts")).testTapes(paths, command, flags);
    });

  program
    .command("policy")
    .description("try a policy on stored runs, executing no tool, and list the verdicts that flip")
    .argument("<file>", "a module whose default export is an array of hooks")
    .argument("[run...]", "the runs to try it on; all by default")
    .option("--fail-on-flip", "exit 3 if any verdict flips")
    .option(...JSON_OUTPUT)
    .action(async (file, runs, flags) => (await import("../policy-action.ts")).policy(file, runs, flags));
}

const AMOUNT = /^(\d+\.?\d*|\.\d+)(e-?\d+)?$/;
const MAX_SECONDS = 86_400;

function parseAmount(text: string): number {
  if (!AMOUNT.test(text)) throw new InvalidArgumentError("Give a number from 0, such as 0.5.");
  return Number(text);
}

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_SECONDS) return seconds;
  throw new InvalidArgumentError(`Give a number of seconds, up to ${MAX_SECONDS}.`);
}

function parseBaseline(text: string): number | string {
  return AMOUNT.test(text) ? Number(text) : text;
}

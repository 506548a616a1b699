import { Option } from "commander";

/** Arguments and options that several commands share. */

export const RUN_HELP = "an id or its prefix, a name, `last`, or the path of a tape";
export const RUN = ["<run>", RUN_HELP] as const;

export const OTHER_COMMAND = [
  "[command...]",
  "after `--`, what to run in place of the recorded command",
] as const;

export const RUN_TOOLS = [
  "--run-tools",
  "let tools, processes and connections that were not captured really run",
] as const;

export const IGNORE_FIELD = [
  "--ignore-field <path>",
  "a request body field that matching leaves out (repeatable)",
] as const;

export const IGNORE_FILE = [
  "--ignore-file <glob>",
  "a file that the program writes, and that is not compared (repeatable)",
] as const;

export function filesOption(): Option {
  const help =
    "start from today's files with the run's changes undone, or from the folder as it was recorded";
  return new Option("--files <from>", help).choices(["today", "recorded"]);
}

/** The parser of an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

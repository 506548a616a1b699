import { type Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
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

const REPORT = ["--report <file>", "write the outcome there as JSON"] as const;

export function addRunCommands(program: Command): void {
  const actions = () => import("../run-actions.ts");

  program
    .command("record")
    .description("run a program and record it")
    .usage("[options] -- <command...>")
    .argument("<command...>", "the program and its arguments")
    .option("--name <name>", "a name to find the run by")
    .option("--tag <tag>", "a tag (repeatable)", collect)
    .option("--policy <file>", "hooks that every tool call must pass")
    .option("--proxy", "also point base-URL variables at the proxy, and use it for Node too")
    .option("--redact <regex>", "text to keep off the tape (repeatable)", collect)
    .option(...IGNORE_FIELD, collect)
    .option(...REPORT)
    .passThroughOptions()
    .action(async (command, flags) => (await actions()).record(command, flags));

  program
    .command("replay")
    .description("run a program against its recording, offline and with no side effect")
    .argument(...RUN)
    .argument(...OTHER_COMMAND)
    .option(...RUN_TOOLS)
    .option("--ignore-stdout", "do not compare what the program prints")
    .option("--realtime", "keep the recorded latency and waits")
    .option(...IGNORE_FILE, collect)
    .addOption(filesOption())
    .option(...IGNORE_FIELD, collect)
    .option(...REPORT)
    .action(async (run, command, flags) => (await actions()).replay(run, command, flags));

  program
    .command("fork")
    .description("make a new run: earlier steps from the tape, then live")
    .argument(...RUN)
    .argument(...OTHER_COMMAND)
    .requiredOption("--at <step>", "the first step to go live, or `divergence`", parseCut)
    .option("--name <name>", "a name for the fork")
    .option(
      "--result <json>",
      "answer that step with this; for a model, a string or { text, toolCalls }",
      parseResult,
    )
    .option("--fail <message>", "fail that step with this message")
    .option("--model <model>", "send live requests to this model")
    .option("--system <text>", "send live requests with this system prompt")
    .option("--times <count>", "make this many forks", parseCount)
    .addOption(
      new Option(
        "--live <what>",
        "what is real after the cut: the model, its tools too (the default), or the files as well",
      ).choices(["model", "tools", "all"]),
    )
    .option(...IGNORE_FILE, collect)
    .addOption(filesOption())
    .option(...RUN_TOOLS)
    .option(...IGNORE_FIELD, collect)
    .option(...REPORT)
    .action(async (run, command, flags) => (await actions()).fork(run, command, flags));

  program
    .command("resume")
    .description("continue an interrupted or failed run, repeating no finished step")
    .argument(...RUN)
    .argument(...OTHER_COMMAND)
    .option("--name <name>", "a name for the new run")
    .option("--rerun", "run an unfinished tool again, although it may have had its effect")
    .option("--result <json>", "give the unfinished step this result", parseResult)
    .addOption(filesOption())
    .option(...RUN_TOOLS)
    .option(...IGNORE_FIELD, collect)
    .option(...REPORT)
    .action(async (run, command, flags) => (await actions()).resume(run, command, flags));

  program
    .command("demo")
    .description("record, replay, fork and compare a small agent, offline")
    .action(async () => (await import("../demo.ts")).runDemo());
}

function parseCut(text: string): number | "divergence" {
  if (text === "divergence") return text;
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a step number, or `divergence`.");
  return Number(text);
}

/** Wrapped in an object, since commander turns a parsed `null` into an empty string. */
function parseResult(text: string): { value: Json } {
  try {
    return { value: JSON.parse(text) as Json };
  } catch (error) {
    throw new InvalidArgumentError(
      `It is not JSON (${messageOf(error)}). A string needs quotes of its own: '"text"'.`,
    );
  }
}

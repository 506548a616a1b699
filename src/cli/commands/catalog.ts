import { type Command, Option } from "commander";
import { RetakeError } from "../../base/errors.ts";
import { GROUPINGS, SORTS } from "../../storage/catalog/types.ts";
import { collect } from "../arguments.ts";
import type { PruneOptions } from "../catalog-actions.ts";
import { parseCount, parseDollars, parseDuration, parseNumber, parseSize, parseTime } from "../quantities.ts";
import type { RedactOptions } from "../redact-action.ts";

const actions = () => import("../catalog-actions.ts");

export function addCatalogCommands(program: Command): void {
  withFilters(program.command("list"))
    .description("list runs, newest first")
    .option("-n, --limit <count>", "at most this many (default: 30, and all with --json)", parseCount)
    .addOption(new Option("--sort <figure>", "list the greatest first").choices(SORTS))
    .option("--after <run>", "continue after this run, the last of the previous page")
    .option("--json", "print an array of run summaries")
    .action(async (options) => (await actions()).list(options));

  withFilters(program.command("search"))
    .description("find words in messages, tool calls and decisions")
    .argument("<text...>", 'words that occur in one message; put a phrase in "quotes"')
    .option("-n, --limit <count>", "at most this many (default: 30, and all with --json)", parseCount)
    .option("--json", "print an array of matches")
    .action(async (words: string[], options) => {
      const text = words.join(" ");
      const { wordsOf } = await import("../../storage/catalog/words.ts");
      if (wordsOf(text).length === 0) {
        throw new RetakeError("bad_usage", `There is no word to search for in ${JSON.stringify(text)}`, {
          hint: "Search finds words, numbers and emoji, and ignores punctuation.",
        });
      }
      await (await actions()).search(text, options);
    });

  withFilters(program.command("stats"))
    .description("sum up calls, tokens, cost, errors and latency")
    .addOption(new Option("--by <group>", "what to group by").choices(GROUPINGS).default("model"))
    .option("--json", "print the groups and their total as JSON")
    .action(async (options) => (await actions()).stats(options));

  program
    .command("tag")
    .description("add tags to a run, or remove them")
    .argument("<run>", "an id, a prefix, a name (its newest run) or `last`")
    .argument("<tag...>", "one or more tags")
    .option("--remove", "remove these tags")
    .option("--json", "print the run's tags and scores as JSON")
    .action(async (run: string, tags: string[], options) => (await actions()).tag(run, tags, options));

  program
    .command("score")
    .description("give a run a score, in place of any of that name")
    .argument("<run>", "an id, a prefix, a name (its newest run) or `last`")
    .argument("<name>", "what is scored, such as accuracy")
    .argument("<value>", "a number", parseNumber)
    .option("--comment <text>", "the reason for it")
    .option("--json", "print the run's tags and scores as JSON")
    .action(async (run: string, name: string, value: number, options) =>
      (await actions()).score(run, { name, value }, options),
    );

  program
    .command("rm")
    .description("remove runs, with the runs they started")
    .argument("[run...]", "an id, a prefix, a name (its newest run) or `last`")
    .option("--user <id>", "in place of runs: all of this user's, with their forks, also on the team server")
    .option("--force", "remove a run that is still being recorded")
    .option("--dry-run", "only say what would be removed")
    .option("--json", "print what is removed as JSON")
    .action(async (runs: string[], options) => {
      if (runs.length > 0 === (options.user !== undefined)) {
        throw new RetakeError("bad_usage", "rm needs either runs or --user", {
          hint: "For example: retake rm last",
        });
      }
      const { remove, removeUser } = await actions();
      await (runs.length > 0 ? remove(runs, options) : removeUser(options.user, options));
    });

  program
    .command("redact")
    .description("remove credentials and other text from stored runs, with the runs they started")
    .argument("[run...]", "an id, a prefix, a name (its newest run) or `last`")
    .option("--all", "every run in the store")
    .option("--pattern <regex>", "more text to remove (repeatable)", collect)
    .option("--json", "print what happened to each run as JSON")
    .action(async (runs: string[], options: RedactOptions) => {
      if (runs.length > 0 === Boolean(options.all)) {
        throw new RetakeError("bad_usage", "redact needs either runs or --all", {
          hint: "For example: retake redact last --pattern 'cus_[0-9]+'",
        });
      }
      await (await import("../redact-action.ts")).redact(runs, options);
    });

  program
    .command("prune")
    .description("remove old runs")
    .option("--older-than <age>", "those that started longer ago than this, such as 30d", parseDuration)
    .option("--max-size <size>", "the oldest, until the rest fit in this, such as 2GB", parseSize)
    .option("--dry-run", "only say what would be removed")
    .option("--json", "print what is removed as JSON")
    .action(async (options: PruneOptions) => {
      if (options.olderThan === undefined && options.maxSize === undefined) {
        throw new RetakeError("bad_usage", "prune needs --older-than or --max-size", {
          hint: "For example: retake prune --older-than 30d --dry-run",
        });
      }
      await (await actions()).prune(options);
    });
}

function withFilters(command: Command): Command {
  const statuses = ["running", "completed", "failed", "interrupted"];
  return command
    .option("--name <name>", "only runs of this name; * stands for any text")
    .option("--tag <tag>", "only runs with this tag; repeat it for several", collect)
    .option("--session <id>", "only runs of this session")
    .option("--user <id>", "only runs of this user")
    .addOption(new Option("--status <status>", "only runs with this status").choices(statuses))
    .option("--model <model>", "only runs that called this model; * stands for any text")
    .option("--tool <tool>", "only runs that called this tool; * stands for any text")
    .option("--errors", "only runs with a failed step; with --tool, those in which that tool failed")
    .option("--since <time>", "only runs that started since, such as 12h or 2026-01-31", parseTime)
    .option("--until <time>", "only runs that started before", parseTime)
    .option("--min-cost <usd>", "only runs that cost at least this", parseDollars)
    .option("--max-cost <usd>", "only runs that cost at most this", parseDollars);
}

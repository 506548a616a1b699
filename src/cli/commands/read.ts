import type { Command } from "commander";
import { EXIT, RetakeError } from "../../base/errors.ts";
import { RUN, RUN_HELP } from "../arguments.ts";
import type { ShowOptions } from "../print/show.ts";
import { parseCount } from "../quantities.ts";

export function addReadCommands(program: Command): void {
  program
    .command("show")
    .description("print a run's timeline, one step with its context, or a session")
    .argument("[run]", RUN_HELP)
    .option("--session <id>", "in place of a run: print this session as one conversation")
    .option(
      "--step <n>",
      "print this step, what the model saw, and what changed since its last call",
      parseCount,
    )
    .option("--raw", "print the whole HTTP request and response, of --step or of a server's run")
    .option("--json", "print the run as JSON")
    .action(async (run: string | undefined, { session, ...options }: ShowOptions & { session?: string }) => {
      if (session !== undefined && (run ?? options.step ?? options.raw) === undefined)
        return (await import("../catalog-actions.ts")).showSession(session, options);
      if (run === undefined || session !== undefined) {
        throw new RetakeError("bad_usage", "show needs either a run, or --session with no --step or --raw", {
          hint: "For example: retake show last",
        });
      }
      const { printRun } = await import("../print/show.ts");
      await printRun(await openStore(), run, options);
    });

  program
    .command("why")
    .description("explain a run's choices: options, rationale, hook verdicts and outcome")
    .argument(...RUN)
    .option("--step <n>", "explain only this step, without shortening anything", parseCount)
    .option("--json", "print the decisions, verdicts and notices as JSON")
    .action(async (run: string, options: { step?: number; json?: boolean }) => {
      const { printWhy } = await import("../print/why.ts");
      await printWhy(await openStore(), run, options);
    });

  program
    .command("files")
    .description("list the files that a run changed, write them out, or apply them")
    .argument(...RUN)
    .option("--step <n>", "list only this step's changes; with --to, the folder before this step", parseCount)
    .option("--patch", "print the changes as a unified diff")
    .option("--to <dir>", "write the whole folder into this new one")
    .option("--apply", "give the working folder the run's last version of each file that it changed")
    .option("--undo-parent", "with --apply, also take back the changes that only a fork's parent made")
    .option("--json", "print the changes as JSON")
    .action(async (run, flags) => (await import("../files-action.ts")).files(run, flags));

  program
    .command("diff")
    .description("compare two runs step by step; exits 3 if they differ")
    .argument("<a>", RUN_HELP)
    .argument("<b>", "the run to compare it with")
    .option("--json", "print the differences as JSON")
    .action(async (a: string, b: string, options: { json?: boolean }) => {
      const { printDiff } = await import("../print/diff.ts");
      const { identical } = await printDiff(await openStore(), a, b, options);
      if (!identical) process.exitCode = EXIT.different;
    });
}

async function openStore() {
  const { Store } = await import("../../storage/store.ts");
  return new Store();
}

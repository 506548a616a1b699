import { Command, CommanderError } from "commander";
import packageJson from "../../package.json" with { type: "json" };
import { EXIT, RetakeError, systemCode } from "../base/errors.ts";
import { addCatalogCommands } from "./commands/catalog.ts";
import { addExperimentCommands } from "./commands/experiment.ts";
import { addReadCommands } from "./commands/read.ts";
import { addRunCommands } from "./commands/run.ts";
import { addTeamCommands } from "./commands/team.ts";
import { addTransferCommands } from "./commands/transfer.ts";
import { addUiCommand } from "./commands/ui.ts";
import { sayError, sayFault } from "./terminal.ts";

/**
 * Commands import what they need inside their action, so that starting one costs nothing for the others.
 * An action that ends in anything but success sets `process.exitCode` or throws a `RetakeError`.
 */
export function createProgram(): Command {
  const program = new Command("retake")
    .description(packageJson.description)
    .version(packageJson.version)
    .enablePositionalOptions()
    .configureOutput({ outputError: (text) => sayError(text.replace(/^error: /, "").trimEnd()) })
    .showHelpAfterError("Add --help for usage.")
    .addHelpText("after", "\nTo see it work, with no key and no network: retake demo")
    .exitOverride();
  program.commandsGroup("Run:");
  addRunCommands(program);
  program.commandsGroup("Look and tidy:");
  addReadCommands(program);
  addCatalogCommands(program);
  addUiCommand(program);
  program.commandsGroup("Experiment:");
  addExperimentCommands(program);
  program.commandsGroup("Move and share:");
  addTransferCommands(program);
  addTeamCommands(program);
  program.commandsGroup("Help:").helpCommand(true);
  return program;
}

export async function main(args: string[]): Promise<number> {
  process.stdout.on("error", (error) => {
    // The reader closed the pipe, as in `retake show last | head`.
    if (systemCode(error) === "EPIPE") process.exit(EXIT.done);
    throw error;
  });
  try {
    await createProgram().parseAsync(args, { from: "user" });
    return Number(process.exitCode ?? EXIT.done);
  } catch (error) {
    return report(error);
  }
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.badInput;
  if (error instanceof RetakeError) {
    sayError(error.message, error.hint);
    return error.exitCode;
  }
  if (error instanceof Error && "syscall" in error) {
    sayError(error.message, "Check the path, its permissions and the free disk space, then try again.");
    return EXIT.badInput;
  }
  sayFault(error);
  return EXIT.ownFault;
}

import { bytes } from "../base/format.ts";
import { pullRuns, pushRuns, type TransferOutcome, teamServer } from "../services/share.ts";
import type { Transfer } from "../storage/push.ts";
import { Store } from "../storage/store.ts";
import { printJsonArray } from "./print/json.ts";
import { Screen } from "./print/screen.ts";
import { print, say, sayError, warn } from "./terminal.ts";

interface ShareOptions {
  all?: boolean;
  force?: boolean;
  json?: boolean;
}

export async function push(runs: string[], options: ShareOptions): Promise<void> {
  const server = teamServer();
  const [first] = await printTransfers(
    pushRuns(new Store(), server, options.all ? "all" : runs, options),
    options,
  );
  if (first && !options.all) say(`see it at ${server.url}/runs/${first.id}`);
}

export async function pull(runs: string[], options: ShareOptions): Promise<void> {
  const [first] = await printTransfers(pullRuns(teamServer(), new Store(), runs, options), options);
  if (!first) return;
  say(
    `look at it with \`retake show ${first.id}\`, or replay it with \`retake replay ${first.id} -- CMD…\`.`,
  );
}

/** Prints each outcome as it comes, and returns the transfers that succeeded. */
async function printTransfers(
  outcomes: AsyncIterable<TransferOutcome>,
  { json }: ShareOptions,
): Promise<Transfer[]> {
  const screen = new Screen();
  const done: Transfer[] = [];
  for await (const outcome of outcomes) {
    if ("skipped" in outcome) {
      warn(`${outcome.skipped.message}. ${outcome.skipped.hint ?? ""}`);
      continue;
    }
    if ("error" in outcome) {
      sayError(outcome.error.message, outcome.error.hint);
      process.exitCode = outcome.error.exitCode;
      continue;
    }
    done.push(outcome.transfer);
    const { id, name, moved } = outcome.transfer;
    const amount = moved > 0 ? bytes(moved) : "up to date";
    if (!json) await print(screen.line([id, [`  ${amount.padEnd(10)}  `, "dim"], name ?? ""]));
  }
  if (json) await printJsonArray(done);
  return done;
}

import { basename, relative } from "node:path";
import { createInterface } from "node:readline/promises";
import { fileURLToPath } from "node:url";
import { shellLine } from "../base/shell.ts";
import type { Launched } from "../services/execute.ts";
import { forkProgram, recordProgram, replayProgram } from "../services/execute.ts";
import { Store } from "../storage/store.ts";
import { serveUi } from "./commands/ui.ts";
import { printDiff } from "./print/diff.ts";
import { printRun } from "./print/show.ts";
import { paintFor, print, warn } from "./terminal.ts";

const AGENT = fileURLToPath(new URL("../examples/support-agent/agent.js", import.meta.url));
const BUGGY_STEP = 2;
const ORDER_IN_DOLLARS = { id: "A-1042", item: "Desk lamp", total: 49.99, deliveredDaysAgo: 3 };

const paint = paintFor(process.stdout);

/** Does just what the commands that it prints would do. */
export async function runDemo(): Promise<void> {
  const store = new Store();
  const common = { store, say: warn };
  await print(
    "A customer wants a $49.99 lamp refunded. The agent is real; its model is scripted, on loopback.",
  );

  await chapter("Record the agent", "record --name demo -- node agent.js");
  const run = runOf(await recordProgram({ ...common, name: "demo", command: [process.execPath, AGENT] }));

  await chapter("That is a hundred times too much. See what happened", "show demo");
  await printRun(store, run);

  await chapter("Replay it: no request is made, and no money moves", "replay demo");
  runOf(await replayProgram({ ...common, run }));
  await print(paint.green("The replay is identical."));

  const fork = `fork demo --at ${BUGGY_STEP} --name demo-fixed --result '${JSON.stringify(ORDER_IN_DOLLARS)}'`;
  await chapter(`Step ${BUGGY_STEP} gave the total in cents. What if it had given dollars?`, fork);
  const fixed = runOf(
    await forkProgram({ ...common, run, at: BUGGY_STEP, name: "demo-fixed", result: ORDER_IN_DOLLARS }),
  );

  await chapter("Compare the two", "diff demo demo-fixed");
  await printDiff(store, run, fixed);

  await print(`\nBoth runs are in ${store.dir}.`);
  await print(`To step through them in the browser: ${howRetakeIsRun()} ui demo --open`);
  if (await wantsBrowser()) await serveUi({ store, open: true, place: { run, step: BUGGY_STEP } });
}

function chapter(title: string, command: string): Promise<void> {
  return print(`\n${paint.bold(title)}\n${paint.cyan(`$ retake ${command}`)}`);
}

/** A clone, and a project that depends on the package, have no `retake` on their PATH. */
function howRetakeIsRun(): string {
  const script = process.argv[1] ?? "retake";
  if (basename(script) !== "retake") return shellLine(["node", relative(".", script)]);
  return process.env.npm_command ? "npx retake" : "retake";
}

function runOf({ runs: [id], exitCode, divergence }: Launched): string {
  if (id !== undefined && exitCode === 0) return id;
  throw new Error(`The demo's agent did not finish: ${divergence?.message ?? `it exited with ${exitCode}`}`);
}

async function wantsBrowser(): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.CI) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  // Ctrl-C and Ctrl-D reject the question, and mean no.
  const answer = await terminal.question("Open it now? [y/N] ").catch(() => "");
  terminal.close();
  return /^y/i.test(answer.trim());
}

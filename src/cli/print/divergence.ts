import type { Divergence } from "../../engine/replay/divergence.ts";
import type { Store } from "../../storage/store.ts";
import { uiLink } from "../../storage/ui-link.ts";
import { inert, paintFor, say, sayError } from "../terminal.ts";
import { shellLine } from "./format.ts";
import { MARK_COLOURS } from "./value-change.ts";

interface Played {
  id: string;
  /** How a command line names it, where its id will not do. */
  run?: string;
  /** What was run in place of the recorded command. */
  command?: string[];
}

/** Says on stderr why a program was stopped. Returns that, with a next command that can be pasted. */
export function printDivergence(store: Store, divergence: Divergence, played: Played): Divergence {
  const { message, diff, step } = divergence;
  const hint = filledIn(divergence.hint, played);
  const paint = paintFor(process.stderr);
  sayError(message);
  for (const line of diff ? inert(diff).split("\n") : []) {
    process.stderr.write(`  ${paint[MARK_COLOURS[line.slice(0, 2)] ?? "bold"](line)}\n`);
  }
  process.stderr.write(`${inert(hint)}\n`);
  const link = step === null ? undefined : uiLink(store, { run: played.id, step });
  if (link) say(`see the step: ${link}`);
  return { ...divergence, hint };
}

/** Hints suggest commands such as `retake fork RUN --at divergence`. */
function filledIn(hint: string, { id, run = id, command = [] }: Played): string {
  const program = command.length > 0 ? ` -- ${shellLine(command)}` : "";
  return hint.replace(/ RUN\b([^`]*)/g, (_, flags) => ` ${shellLine([run])}${flags}${program}`);
}

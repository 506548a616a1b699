import type { Allowance, Divergence } from "../../base/divergence.ts";
import type { Store } from "../../storage/store.ts";
import { uiLink } from "../../storage/ui-link.ts";
import { inert, paintFor, say, sayError, warn } from "../terminal.ts";
import { MARK_COLOURS } from "./value-change.ts";

const MAX_WARNINGS = 5;

/** Says on stderr why the run `id` could not be followed. */
export function printDivergence(store: Store, { message, diff, step, hint }: Divergence, id: string): void {
  const paint = paintFor(process.stderr);
  sayError(message);
  for (const line of diff ? inert(diff).split("\n") : []) {
    process.stderr.write(`  ${paint[MARK_COLOURS[line.slice(0, 2)] ?? "bold"](line)}\n`);
  }
  process.stderr.write(`${inert(hint)}\n`);
  const link = step === null ? undefined : uiLink(store, { run: id, step });
  if (link) say(`see the step: ${link}`);
}

/** Warns of what the user may not expect. The other allowances were asked for, or are harmless. */
export function printAllowed(allowed: readonly Allowance[]): void {
  const unexpected = allowed.filter(
    ({ reason }) => reason === "hidden_edit" || reason === "file_not_restored" || reason === "not_compared",
  );
  for (const { message } of unexpected.slice(0, MAX_WARNINGS)) warn(`${message}.`);
  if (unexpected.length > MAX_WARNINGS)
    warn(`and ${unexpected.length - MAX_WARNINGS} more, which --report lists.`);
}

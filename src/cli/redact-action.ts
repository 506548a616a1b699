import { EXIT } from "../base/errors.ts";
import { plural } from "../base/format.ts";
import { redactRuns } from "../services/redact.ts";
import { Store } from "../storage/store.ts";
import { printJsonArray } from "./print/json.ts";
import { say, warn } from "./terminal.ts";

export interface RedactOptions {
  all?: boolean;
  pattern?: string[];
  json?: boolean;
}

export async function redact(runs: string[], { all, pattern, json }: RedactOptions): Promise<void> {
  const outcomes = redactRuns(new Store(), { runs: all ? "all" : runs, patterns: pattern });
  for (const outcome of outcomes) {
    if (outcome.status !== "skipped") continue;
    warn(`run ${outcome.id} was not scrubbed: ${outcome.reason}.`);
    process.exitCode = EXIT.badInput;
  }
  if (json) return printJsonArray(outcomes);
  const changed = outcomes.filter(({ status }) => status === "redacted").length;
  const copies =
    changed > 0 ? " Exports and team servers keep their copies: `retake push --force` replaces one." : "";
  say(`checked ${plural(outcomes.length, "run")}, and changed ${changed}.${copies}`);
}

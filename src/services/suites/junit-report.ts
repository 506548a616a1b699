import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type JunitCase, junitXml } from "./junit.ts";
import type { CaseResult } from "./suite.ts";
import { failureText, type TapeResult } from "./tape-tests.ts";

/** The JUnit XML file of one run of tape tests or of a suite. */
export class JunitReport {
  readonly #path: string;

  /** Empties the file now, so that a bad path fails before any test runs, and no older report is left in place. */
  constructor(path: string) {
    this.#path = path;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, "");
  }

  writeReplays(results: readonly TapeResult[]): void {
    writeFileSync(this.#path, junitXml("retake", results.map(replayCase)));
  }

  writeSuite(results: readonly CaseResult[]): void {
    writeFileSync(this.#path, junitXml("retake suite", results.map(suiteCase)));
  }
}

function replayCase(result: TapeResult): JunitCase {
  const { tape: name, outcome, message, durationMs, stderr } = result;
  if (outcome === "identical") return { name, durationMs };
  const kind = outcome === "error" ? "error" : "failure";
  return {
    name,
    durationMs,
    stderr,
    problem: { kind, type: outcome, message: message ?? "", detail: failureText(result) },
  };
}

function suiteCase({ name, passed, score, note, durationMs }: CaseResult): JunitCase {
  if (passed) return { name, durationMs };
  const message = note?.split("\n")[0] ?? `Scored ${score}`;
  return { name, durationMs, problem: { kind: "failure", type: "score", message, detail: note ?? "" } };
}

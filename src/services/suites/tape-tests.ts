import type { Divergence } from "../../base/divergence.ts";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { loadConfig } from "../../storage/config.ts";
import type { Store } from "../../storage/store.ts";
import type { Launched, TapeOptions } from "../execute.ts";
import { replayProgram } from "../execute.ts";
import { findTapes, tapeName, tapesMatching } from "./find-tapes.ts";

/** A committed tape, and the command to run against it. */
export interface TapeTest {
  name: string;
  path: string;
  command: string[];
  cwd: string;
}

export interface TapeTestOptions {
  store: Store;
  runTools?: boolean | undefined;
  ignoreStdout?: boolean | undefined;
  ignoreFields?: string[] | undefined;
  ignoreFiles?: string[] | undefined;
  files?: TapeOptions["files"];
  timeoutMs: number;
}

export interface TapeResult {
  tape: string;
  /** `error` means that the replay could not be started, as with a damaged tape. */
  outcome: "identical" | "diverged" | "refused" | "error";
  message: string | null;
  hint: string | null;
  divergence: Divergence | null;
  /** The program's stderr. Empty if the test passed. */
  stderr: string;
  durationMs: number;
}

/** What `retake test --json` prints. */
export interface ReplayReport {
  identical: number;
  diverged: number;
  refused: number;
  errors: number;
  results: TapeResult[];
}

/** Finds the tapes and their commands. For safety, the command that is stored in a tape is never used. */
export function planTapeTests(paths: readonly string[], command: string[]): TapeTest[] {
  const cwd = process.cwd();
  const { dir, test = {} } = loadConfig(cwd);
  const tapes =
    paths.length > 0 ? findTapes(paths, cwd) : findTapes(test.tapes?.length ? test.tapes : ["."], dir);
  const rules = Object.entries(test.commands ?? {}).map(([glob, ruled]) => ({
    tapes: new Set(tapesMatching(glob, dir)),
    command: ruled,
  }));

  return tapes.map((path) => {
    const name = tapeName(path, cwd);
    if (command.length > 0) return { name, path, command, cwd };
    const configured = rules.find((rule) => rule.tapes.has(path))?.command ?? test.command;
    if (configured?.length) return { name, path, command: configured, cwd: dir };
    throw new RetakeError(
      "refused",
      `No command is given for ${name}. For safety, Retake will not run the command stored in a tape`,
      {
        hint: 'Add `-- node agent.js`, or put { "test": { "command": ["node", "agent.js"] } } in retake.config.json.',
      },
    );
  });
}

/** Replays the tapes one after another. One that differs or is damaged does not stop the others. */
export async function replayTapes(
  tests: readonly TapeTest[],
  options: TapeTestOptions,
  onResult?: (result: TapeResult) => unknown,
): Promise<ReplayReport> {
  const results: TapeResult[] = [];
  for (const test of tests) {
    const result = await replayTape(test, options);
    results.push(result);
    await onResult?.(result);
  }
  const count = (outcome: TapeResult["outcome"]) => results.filter((one) => one.outcome === outcome).length;
  return {
    identical: count("identical"),
    diverged: count("diverged"),
    refused: count("refused"),
    errors: count("error"),
    results,
  };
}

/** Why a tape did not pass, with the diff and the next step. */
export function failureText({ message, divergence, hint }: TapeResult): string {
  return [message, divergence?.diff, hint].filter(Boolean).join("\n");
}

async function replayTape(test: TapeTest, options: TapeTestOptions): Promise<TapeResult> {
  const startedAt = performance.now();
  const result = (fields: Pick<TapeResult, "outcome"> & Partial<TapeResult>): TapeResult => ({
    tape: test.name,
    message: null,
    hint: null,
    divergence: null,
    stderr: "",
    durationMs: Math.round(performance.now() - startedAt),
    ...fields,
  });

  try {
    const { outcome, divergence, stderr = "" } = await launchTape(test, options, replayProgram);
    if (!divergence) return result({ outcome: "identical" });
    const { message, hint } = divergence;
    return result({
      outcome: outcome === "refused" ? outcome : "diverged",
      message,
      hint,
      divergence,
      stderr,
    });
  } catch (error) {
    const { code, hint = null } = error instanceof RetakeError ? error : {};
    const outcome = code === "diverged" || code === "refused" ? code : "error";
    return result({ outcome, message: messageOf(error), hint });
  }
}

/** Starts the test's command with its output captured, and throws if it exceeds the timeout. */
export async function launchTape(
  { path, command, cwd }: TapeTest,
  options: TapeTestOptions,
  launch: (options: TapeOptions) => Promise<Launched>,
): Promise<Launched> {
  const signal = AbortSignal.timeout(options.timeoutMs);
  const env = { ...process.env, RETAKE_TAPE: path };
  const launched = await launch({ ...options, run: path, command, cwd, env, capture: true, signal });
  if (!signal.aborted) return launched;
  throw new RetakeError("diverged", `The program had not ended after ${options.timeoutMs / 1000} s`, {
    hint: "If it needs longer, raise --timeout.",
  });
}

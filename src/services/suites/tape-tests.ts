import { messageOf, RetakeError } from "../../base/errors.ts";
import type { Divergence } from "../../engine/replay/divergence.ts";
import type { Launched } from "../../launch/program.ts";
import { replayProgram } from "../../launch/replay.ts";
import type { StageOptions } from "../../launch/stage.ts";
import { loadConfig } from "../../storage/config.ts";
import type { Store } from "../../storage/store.ts";
import { findTapes, tapeName, tapesMatching } from "./find-tapes.ts";

/** A committed tape, and what the user or the project says to run against it. */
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
  timeoutMs: number;
}

export interface TapeResult {
  tape: string;
  /** `error`: it could not be tried, as with a damaged tape. */
  outcome: "identical" | "diverged" | "refused" | "error";
  message: string | null;
  hint: string | null;
  divergence: Divergence | null;
  /** The program's own, kept for a test that did not pass. */
  stderr: string;
  durationMs: number;
}

/** Finds the tapes and their commands. A command never comes from a tape. */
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
      `No command is given for ${name}, and a tape never chooses what is executed`,
      {
        hint: 'Add `-- node agent.js`, or put { "test": { "command": ["node", "agent.js"] } } in retake.config.json.',
      },
    );
  });
}

/** Replays one tape. Whatever is wrong with it is the result, so that the other tapes still get their turn. */
export async function replayTape(test: TapeTest, options: TapeTestOptions): Promise<TapeResult> {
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

/** Starts the test's command with its output captured, and throws if it outlasts the timeout. */
export async function launchTape(
  { path, command, cwd }: TapeTest,
  options: TapeTestOptions,
  launch: (options: StageOptions) => Promise<Launched>,
): Promise<Launched> {
  const signal = AbortSignal.timeout(options.timeoutMs);
  const env = { ...process.env, RETAKE_TAPE: path };
  const launched = await launch({ ...options, run: path, command, cwd, env, capture: true, signal });
  if (!signal.aborted) return launched;
  throw new RetakeError("diverged", `The program had not ended after ${options.timeoutMs / 1000} s`, {
    hint: "If it needs longer, raise --timeout.",
  });
}

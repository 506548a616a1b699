import { asText } from "../analysis/values.ts";
import { isRecord, type Json, tryParseJson } from "../base/json.ts";
import type { Ending } from "./run-builder.ts";

/** How a tool call ended, for sources that say so only in its result. */

export type ToolOutcome = Pick<Ending, "outcome" | "error">;

export const UNKNOWN_OUTCOME: ToolOutcome = { outcome: "unknown" };

/** Each is anchored to the wrapper that an agent puts around a command's output, which may itself hold anything. */
const STATED_EXIT_CODES = [
  // mini-swe-agent
  /^\s*(?:<exception>.*?<\/exception>\s*)?<returncode>(-?\d+)<\/returncode>/s,
  // Codex
  /^(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:) (-?\d+)\n/,
];

export function outcomeOfExit(code: unknown): ToolOutcome | undefined {
  if (typeof code !== "number") return undefined;
  return code === 0 ? { outcome: "ok" } : { error: { name: "CommandError", message: `Exit code ${code}` } };
}

/** The outcome of a command whose result states its exit code, as text or as JSON. */
export function commandOutcome(result: Json): ToolOutcome | undefined {
  const fields = typeof result === "string" && result.startsWith("{") ? tryParseJson(result) : result;
  if (isRecord(fields))
    return outcomeOfExit(isRecord(fields.metadata) ? fields.metadata.exit_code : fields.returncode);
  const code = STATED_EXIT_CODES.map((pattern) => pattern.exec(asText(result))?.[1]).find(Boolean);
  return code === undefined ? undefined : outcomeOfExit(Number(code));
}

const ERROR_LENGTH = 2000;

/** Cut between words, since half a key would escape redaction. The whole of it stays in the step's result. */
export function toolError(result: Json): ToolOutcome {
  const text = asText(result);
  const message =
    text.length > ERROR_LENGTH ? `${text.slice(0, text.lastIndexOf(" ", ERROR_LENGTH) + 1)}…` : text;
  return { error: { name: "ToolError", message } };
}

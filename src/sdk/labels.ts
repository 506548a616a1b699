import { isRecord, type JsonObject } from "../base/json.ts";
import { callSafely } from "../base/warn.ts";
import { checkScore } from "../storage/scores.ts";
import type { StoreOption } from "../storage/store.ts";
import { activeRun, host } from "./host.ts";

/** An object counts where it prints as its id, as a database's own id types do. */
type Id = string | number | bigint | { toString(): string };

export interface RunLabels {
  /** The conversation that the run is a turn of. */
  session?: Id | null | undefined;
  user?: Id | null | undefined;
  tags?: readonly string[] | undefined;
  /** Any JSON values. They are copied at once. */
  metadata?: Record<string, unknown> | undefined;
}

export interface RunScore {
  name: string;
  value: number;
  comment?: string | null | undefined;
}

/**
 * Says whose the current run is. A later call replaces `session` and `user`, and adds to `tags` and `metadata`.
 * Outside a run it does nothing. It never throws: a value that cannot be stored is left out, with a warning.
 *
 * @example
 * label({ session: chat.id, user: user.id, tags: ["prod"], metadata: { plan: "pro" } });
 */
export function label(labels: RunLabels): void {
  const run = activeRun();
  if (!run) return;
  function field<Name extends keyof RunLabels, Stored>(name: Name, store: (value: unknown) => Stored) {
    let stored: Stored | undefined;
    callSafely(`label() left out its ${name}`, () => {
      const value = labels[name];
      if (value !== undefined && value !== null) stored = store(value);
    });
    return stored;
  }
  run.annotate({
    type: "labels",
    session: field("session", idText),
    user: field("user", idText),
    tags: field("tags", (tags) => [tags].flat().flatMap((tag) => (tag ? (idText(tag) ?? []) : []))),
    metadata: field("metadata", metadataJson),
  });
}

/**
 * The id of the run that the calling code belongs to, or `undefined` outside any. A replay gives the id that the
 * recording gave, so a response that holds it stays the same.
 *
 * @example
 * response.setHeader("x-run-id", currentRunId() ?? "");
 */
export function currentRunId(): string | undefined {
  const run = activeRun();
  return run?.read("retake:run-id", () => run.runId);
}

/**
 * Gives a run a score, in place of any of that name. The run may still be open, or be on the team server alone.
 * The score is sent to that server in the background, and `flush()` waits for it. A store or server that is down gets
 * a warning, and no error. It does nothing in a replay, nor in a fork unless that has `--live all`.
 *
 * @throws {RetakeError} `bad_input` if the score is not valid.
 * @example
 * await score(runId, { name: "thumbs", value: 0, comment: "Wrong amount" });
 */
export async function score(
  runId: string | null | undefined,
  { name, value, comment = null }: RunScore,
  { dir }: StoreOption = {},
): Promise<void> {
  checkScore({ name, value, comment });
  // Nothing is awaited, so the program goes on in the same order whether or not it is replayed.
  if (runId !== undefined && runId !== null) host.saveScore?.(runId, { name, value, comment }, dir);
}

function idText(id: unknown): string | undefined {
  const text = String(id);
  const isId = typeof id === "string" || !(text.startsWith("[object ") || Number.isNaN(id));
  if (!isId) throw new Error("it must be a string or a number");
  return text || undefined;
}

function metadataJson(metadata: unknown): JsonObject {
  const text = JSON.stringify(metadata, (_key, value) => (typeof value === "bigint" ? String(value) : value));
  const json: unknown = JSON.parse(text);
  if (!isRecord(json)) throw new Error("it must be an object");
  return json as JsonObject;
}

import { isRecord, type JsonObject } from "../base/json.ts";
import type { Labels, TapeHeader } from "../tape/events.ts";
import type { RunSummary, Score } from "./types.ts";

/**
 * A run's session, user, metadata, tags and scores. A tape never changes, so the tags and scores that are given or
 * taken away later are in its sidecar.
 */

export type RunLabels = Pick<RunSummary, "session" | "user" | "metadata" | "tags" | "scores">;

/** Where an importer keeps the id of a session in `origin.meta`. */
export const SESSION_FIELDS = ["sessionId", "conversation"];

/** `events` are the tape's `labels` events, in order. */
export function labelsOf(
  { tags, origin }: Pick<TapeHeader, "tags"> & Partial<Pick<RunSummary, "origin">>,
  events: readonly Omit<Labels, "type">[],
  sidecar?: JsonObject,
): RunLabels {
  const all = [labelsInSource(origin?.meta), ...events];
  const scores = [...all.flatMap(({ scores }) => scoresIn({ scores })), ...scoresIn(sidecar)];
  return {
    tags: tagsOf([...tags, ...all.flatMap((labels) => labels.tags ?? [])], sidecar),
    session: lastId(all.map(({ session }) => session)),
    user: lastId(all.map(({ user }) => user)),
    metadata: Object.fromEntries(all.flatMap(({ metadata = {} }) => Object.entries(metadata))),
    scores: [...new Map(scores.map((score) => [score.name, score])).values()],
  };
}

/** Whether a stored session or user has a placeholder that is the same for every value. */
export function isAnonymous(id: string): boolean {
  return /<(?:secret:[\w.:-]+|redacted:[\w-]+)>/.test(id);
}

/** In a fork the program has only a placeholder for a redacted id, which does not replace the parent's label. */
function lastId(given: (string | undefined)[]): string | null {
  const ids = stringsIn(given).filter(Boolean);
  return ids.findLast((id) => !isAnonymous(id)) ?? ids.at(-1) ?? null;
}

/** What the source of an import says about the run, which its importer kept in `origin.meta`. */
function labelsInSource(meta: JsonObject = {}): Omit<Labels, "type"> {
  const { metadata, reward, resolved } = meta;
  const scores = [
    { name: "reward", value: reward ?? null },
    { name: "resolved", value: typeof resolved === "boolean" ? Number(resolved) : null },
  ];
  return {
    session: stringsIn(SESSION_FIELDS.map((field) => meta[field]))[0],
    metadata: isRecord(metadata) ? metadata : undefined,
    scores,
  };
}

export function tagsOf(recorded: readonly string[], sidecar: JsonObject = {}): string[] {
  const removed = stringsIn(sidecar.removedTags);
  return [...new Set([...recorded, ...stringsIn(sidecar.tags)])].filter((tag) => !removed.includes(tag));
}

export function scoresIn({ scores }: { scores?: unknown } = {}): Score[] {
  return [scores].flat().flatMap((score) => {
    if (!isRecord(score) || typeof score.name !== "string" || typeof score.value !== "number") return [];
    const comment = typeof score.comment === "string" ? score.comment : null;
    return { name: score.name, value: score.value, comment };
  });
}

export function stringsIn(list: unknown): string[] {
  return [list].flat().filter((item) => typeof item === "string");
}

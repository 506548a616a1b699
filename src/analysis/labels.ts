import { isRecord, type JsonObject } from "../base/json.ts";
import type { Score } from "./types.ts";

/** A run's tags and scores. A tape never changes, so what is given or taken away later is in its sidecar. */

export function tagsOf(recorded: readonly string[], sidecar: JsonObject = {}): string[] {
  const removed = stringsIn(sidecar.removedTags);
  return [...new Set([...recorded, ...stringsIn(sidecar.tags)])].filter((tag) => !removed.includes(tag));
}

export function scoresIn(sidecar: JsonObject = {}): Score[] {
  return [sidecar.scores].flat().flatMap((score) => {
    if (!isRecord(score) || typeof score.name !== "string" || typeof score.value !== "number") return [];
    const comment = typeof score.comment === "string" ? score.comment : null;
    return { name: score.name, value: score.value, comment };
  });
}

export function stringsIn(list: unknown): string[] {
  return [list].flat().filter((item) => typeof item === "string");
}

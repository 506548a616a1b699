import { isRecord, type Json, type JsonObject } from "../base/json.ts";

/**
 * Joins the sidecars of two copies of a run, so that neither loses a tag, a score or a decision's outcome. Where both
 * have a score of one name, the shared copy's stands, since someone else may have given it. For any other field the
 * sender's does.
 */
export function mergeSidecars(shared: JsonObject, own: JsonObject, sender: "shared" | "own"): JsonObject {
  const merged = sender === "own" ? { ...shared, ...own } : { ...own, ...shared };
  for (const field of ["tags", "scores", "outcomes"]) {
    const [first, second] = [shared[field], own[field]];
    if (Array.isArray(first) && Array.isArray(second)) {
      const taken = new Set(first.map(nameOf));
      merged[field] = [...first, ...second.filter((item) => !taken.has(nameOf(item)))];
    } else if (isRecord(first) && isRecord(second)) {
      merged[field] = { ...second, ...first };
    }
  }
  return merged;
}

function nameOf(item: Json): unknown {
  return isRecord(item) ? item.name : item;
}

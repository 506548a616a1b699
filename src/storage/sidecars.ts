import { createHash } from "node:crypto";
import { canonicalJson, isRecord, type Json, type JsonObject } from "../base/json.ts";

/**
 * Copies of a run are tagged and scored apart, and meet in a push or pull. A sidecar's `history` holds hashes of the
 * earlier states of each label, which tell a correction from someone else's opinion.
 */

/** The fields to set, or a function that makes them from the sidecar as it is at that moment. */
export type SidecarUpdate = JsonObject | ((sidecar: JsonObject) => JsonObject);

const LABEL_FIELDS = ["tags", "removedTags", "scores"] as const;

/** A tag, the removal of a tag, or a score. */
interface Label {
  field: (typeof LABEL_FIELDS)[number];
  item: Json;
  /** A hash for each state that the label has had. The last is of this one. */
  states: Json[];
}

/** The whole sidecar after an update. With `merge`, the update is another copy's sidecar. */
export function updatedSidecar(held: JsonObject, update: SidecarUpdate, merge = false): JsonObject {
  const fields = typeof update === "function" ? update(held) : update;
  return merge ? mergeSidecars(held, fields) : { ...held, ...fields };
}

/** The tags and scores of a sidecar, which travel with an exported tape. `undefined` where it has none. */
export function labelFields(sidecar: JsonObject = {}): JsonObject | undefined {
  const fields = [...LABEL_FIELDS, "history"].filter((field) => sidecar[field] !== undefined);
  return fields.length > 0
    ? Object.fromEntries(fields.map((field) => [field, sidecar[field] ?? null]))
    : undefined;
}

/** `fields`, with the `history` of the labels that they change. */
export function withHistory(held: JsonObject, fields: JsonObject): JsonObject {
  const before = labelsOf(held);
  const after = labelsOf({ ...held, ...fields });
  for (const [key, label] of after) {
    const earlier = before.get(key)?.states ?? [];
    const current = label.states.slice(-1);
    label.states = earlier.at(-1) === current[0] ? earlier : [...earlier, ...current];
  }
  return { ...fields, ...historyOf(after) };
}

/**
 * Adds another copy's sidecar to the one that is held, which loses no tag, score or decision's outcome. A held score or
 * removal gives way only to a change that was made after seeing it. For any other field, the one that was sent stands.
 */
export function mergeSidecars(held: JsonObject, sent: JsonObject): JsonObject {
  const labels = labelsOf(held);
  for (const [key, label] of labelsOf(sent)) {
    const own = labels.get(key);
    if (!own || (own.field !== "tags" && isContinuedBy(own, label))) labels.set(key, label);
  }

  const { history: _history, ...merged } = { ...held, ...sent };
  for (const field of LABEL_FIELDS) {
    if (!Array.isArray(held[field]) && !Array.isArray(sent[field])) continue;
    merged[field] = [...labels.values()].filter((label) => label.field === field).map(({ item }) => item);
  }
  if (isRecord(held.outcomes) && isRecord(sent.outcomes)) {
    merged.outcomes = { ...sent.outcomes, ...held.outcomes };
  }
  return { ...merged, ...historyOf(labels) };
}

function isContinuedBy(earlier: Label, later: Label): boolean {
  return earlier.states.every((state, at) => state === later.states[at]);
}

/** A tag and its removal have one key. It is a hash, so that `history` holds no text to redact. */
function labelsOf(sidecar: JsonObject): Map<string, Label> {
  const history = isRecord(sidecar.history) ? sidecar.history : {};
  const labels = new Map<string, Label>();
  for (const field of LABEL_FIELDS) {
    const items = sidecar[field];
    for (const item of Array.isArray(items) ? items : []) {
      const key = digestOf([field === "scores", isRecord(item) ? item.name : item]);
      const earlier = [history[key] ?? []].flat();
      labels.set(key, { field, item, states: [...earlier, digestOf([field, item])] });
    }
  }
  return labels;
}

function historyOf(labels: Map<string, Label>): JsonObject {
  const changed = [...labels].filter(([, { states }]) => states.length > 1);
  const history = Object.fromEntries(changed.map(([key, { states }]) => [key, states.slice(0, -1)]));
  return changed.length > 0 ? { history } : {};
}

function digestOf(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("hex").slice(0, 12);
}

import { scoresIn } from "../analysis/labels.ts";
import type { Score } from "../analysis/types.ts";
import { RetakeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { withHistory } from "./sidecars.ts";

const MAX_LABEL_LENGTH = 200;
const MAX_COMMENT_LENGTH = 10_000;

export function checkLabel(what: string, text: string): void {
  if (typeof text === "string" && text.trim() !== "" && text.length <= MAX_LABEL_LENGTH) return;
  throw new RetakeError(
    "bad_input",
    `${what} needs 1 to ${MAX_LABEL_LENGTH} characters, and not only spaces`,
  );
}

export function checkScore({ name, value, comment }: Score): void {
  checkLabel("A score's name", name);
  if (!Number.isFinite(value)) {
    throw new RetakeError("bad_input", "A score's value must be a finite number", {
      hint: "Give 1 for yes and 0 for no.",
    });
  }
  if (comment !== null && (typeof comment !== "string" || comment.length > MAX_COMMENT_LENGTH))
    throw new RetakeError("bad_input", `A comment is text of at most ${MAX_COMMENT_LENGTH} characters`);
}

export function redactedScore({ name, value, comment }: Score, redact: (text: string) => string): Score {
  return { name: redact(name), value, comment: comment && redact(comment) };
}

/** The update of a sidecar that gives it `score`, in place of any of that name. */
export function withScore(score: Score): (sidecar: JsonObject) => JsonObject {
  return (sidecar) => {
    const byName = new Map([...scoresIn(sidecar), score].map((one) => [one.name, { ...one }]));
    return withHistory(sidecar, { scores: [...byName.values()] });
  };
}

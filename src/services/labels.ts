import { scoresIn, stringsIn, tagsOf } from "../analysis/labels.ts";
import type { RunSummary, Score } from "../analysis/types.ts";
import { RetakeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import type { Config } from "../storage/config.ts";
import type { RunStore } from "../storage/run-store.ts";
import { withHistory } from "../storage/sidecars.ts";

/** Tags and scores that are given to a stored run. */

const MAX_LABEL_LENGTH = 200;
const MAX_COMMENT_LENGTH = 10_000;

export type Labels = Pick<RunSummary, "id" | "tags" | "scores">;

export interface LabelTarget {
  store: RunStore;
  config(): Pick<Config, "redact">;
}

/** A removed tag is remembered, since the tape or another copy of the run may still have it. */
export function tagRun(
  { store, config }: LabelTarget,
  id: string,
  given: { add?: string[] | undefined; remove?: string[] | undefined },
): Promise<Labels> {
  const { redact } = scrubberFor(config);
  const [add, remove] = [(given.add ?? []).map(redact), (given.remove ?? []).map(redact)];
  for (const tag of add) checkLabel("A tag", tag);
  return changeLabels(store, id, (sidecar) => {
    const removedTags = [...new Set([...stringsIn(sidecar.removedTags), ...remove])];
    return {
      tags: [...new Set([...stringsIn(sidecar.tags).filter((tag) => !remove.includes(tag)), ...add])],
      ...(removedTags.length > 0 && { removedTags: removedTags.filter((tag) => !add.includes(tag)) }),
    };
  });
}

/** Replaces the run's score of that name, if it has one. */
export function scoreRun({ store, config }: LabelTarget, id: string, given: Score): Promise<Labels> {
  const { redact } = scrubberFor(config);
  const score = { ...given, name: redact(given.name), comment: given.comment && redact(given.comment) };
  checkLabel("A score's name", score.name);
  if ((score.comment?.length ?? 0) > MAX_COMMENT_LENGTH)
    throw new RetakeError("bad_input", `A comment has at most ${MAX_COMMENT_LENGTH} characters`);
  return changeLabels(store, id, (sidecar) => {
    const byName = new Map([...scoresIn(sidecar), score].map((one) => [one.name, { ...one }]));
    return { scores: [...byName.values()] };
  });
}

/** The store applies `change` to the sidecar that it has then, so that changes made at the same time are all kept. */
async function changeLabels(
  store: RunStore,
  id: string,
  change: (sidecar: JsonObject) => JsonObject,
): Promise<Labels> {
  const tape = await store.open(id);
  if (!tape) throw new RetakeError("unknown_run", `There is no run "${id}"`);
  tape.close();
  await store.updateSidecar(id, (held) => withHistory(held, change(held)));
  const sidecar = (await store.state(id))?.sidecar;
  return { id, tags: tagsOf(tape.header.tags, sidecar), scores: scoresIn(sidecar) };
}

function scrubberFor(config: LabelTarget["config"]): Scrubber {
  return Scrubber.of(process.env, {
    patterns: config().redact,
    secrets: new Secrets({ isRestorable: false }),
  });
}

function checkLabel(what: string, text: string): void {
  if (text.trim() !== "" && text.length <= MAX_LABEL_LENGTH) return;
  throw new RetakeError(
    "bad_input",
    `${what} needs 1 to ${MAX_LABEL_LENGTH} characters, and not only spaces`,
  );
}

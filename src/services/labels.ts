import { labelsOf, stringsIn } from "../analysis/labels.ts";
import type { RunSummary, Score } from "../analysis/types.ts";
import { RetakeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { credentialLabel } from "../redaction/placeholders.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import { type Config, loadConfig } from "../storage/config.ts";
import { keyedPatterns, maskedLabel } from "../storage/pseudonym-key.ts";
import type { RunStore } from "../storage/run-store.ts";
import { checkLabel, checkScore, redactedScore, withScore } from "../storage/scores.ts";
import { withHistory } from "../storage/sidecars.ts";
import type { Store } from "../storage/store.ts";

/** Tags and scores that are given to a stored run, and finding runs by their session or user. */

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
  const [add, remove] = [storedTags(given.add ?? [], config), storedTags(given.remove ?? [], config)];
  for (const tag of add) checkLabel("A tag", tag);
  return changeLabels(store, id, (sidecar) => {
    const removedTags = [...new Set([...stringsIn(sidecar.removedTags), ...remove])];
    return withHistory(sidecar, {
      tags: [...new Set([...stringsIn(sidecar.tags).filter((tag) => !remove.includes(tag)), ...add])],
      ...(removedTags.length > 0 && { removedTags: removedTags.filter((tag) => !add.includes(tag)) }),
    });
  });
}

/** Replaces the run's score of that name, if it has one. */
export function scoreRun({ store, config }: LabelTarget, id: string, given: Score): Promise<Labels> {
  const score = storedScore(given, config);
  return changeLabels(store, id, withScore(score));
}

export function storedScore(given: Score, config: LabelTarget["config"]): Score {
  checkScore(given);
  return redactedScore(given, scrubberFor(config).redact);
}

export function storedTags(tags: string[], config: LabelTarget["config"]): string[] {
  return tags.map(scrubberFor(config).redact);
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
  await store.updateSidecar(id, change);
  const sidecar = (await store.state(id))?.sidecar;
  // The summary has the labels on the tape, but may not have this change yet.
  const { runs } = await store.catalog.runs({ ids: [id], limit: 1 });
  const known = runs.map(({ tags, scores }) => ({ tags, scores: scores.map((score) => ({ ...score })) }));
  const { tags, scores } = labelsOf(tape.header, known, sidecar);
  return { id, tags, scores };
}

function scrubberFor(config: LabelTarget["config"]): Scrubber {
  return Scrubber.of(process.env, {
    patterns: config().redact,
    secrets: new Secrets({ isRestorable: false }),
  });
}

/** A filter whose session and user are real values, for a store that may hold them redacted. */
export function storedFilter(
  filter: { [Name in "session" | "user"]?: string | readonly string[] | undefined },
  config: LabelTarget["config"],
) {
  const formsOf = (given: string | readonly string[] | undefined) =>
    given === undefined ? undefined : storedForms([given].flat(), config);
  return { session: formsOf(filter.session), user: formsOf(filter.user) };
}

/** These sessions or users, and then what each may have been stored as. Runs from before a pattern was added have the value itself. */
export function storedForms(values: readonly string[], config: LabelTarget["config"]): string[] {
  const { redact } = config();
  const forms = values
    .map(String)
    .flatMap((value) => [value, maskedLabel(value, redact) ?? value, credentialLabel(value)]);
  return [...new Set(forms)];
}

/** The patterns with which a folder's labels were stored. It writes no key. */
export function readingConfig(folder: Store): LabelTarget["config"] {
  return () => ({ redact: keyedPatterns(loadConfig().redact, folder, { isReading: true }) });
}

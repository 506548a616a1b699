import { RetakeError } from "../base/errors.ts";
import { bytes, count, plural } from "../base/format.ts";
import {
  cursorAfterRun,
  hasRuns,
  type LocalRuns,
  matchingRuns,
  runPage,
  runStats,
  searchWithPseudonyms,
  withLocalRuns,
} from "../services/catalog.ts";
import {
  readingConfig,
  scoreRun,
  storedFilter,
  storedForms,
  storedScore,
  storedTags,
  tagRun,
} from "../services/labels.ts";
import { pruneRuns, removeRuns } from "../services/removal.ts";
import { readSession } from "../services/session.ts";
import { type LabelChange, labelEveryCopy, teamServerIfSet } from "../services/team-labels.ts";
import { checkUser, removeUserFromFolder } from "../services/user-removal.ts";
import { isTimeZone } from "../storage/catalog/local-days.ts";
import type { StoredRun } from "../storage/catalog/tidy.ts";
import type { Grouping, RunFilter, Sort } from "../storage/catalog/types.ts";
import { loadConfigForWriting } from "../storage/config.ts";
import { keyedPatterns, maskedLabel } from "../storage/pseudonym-key.ts";
import { Store } from "../storage/store.ts";
import { hitLines, labelLines, removalLines, runLines, statsLines } from "./print/catalog.ts";
import { jsonLines, printJsonArray } from "./print/json.ts";
import { printLines, Screen } from "./print/screen.ts";
import { sessionLines } from "./print/session.ts";
import { Progress } from "./progress.ts";
import { say, warn } from "./terminal.ts";

const PAGE = 30;
const MAX_WARNINGS = 5;

interface FilterOptions
  extends Pick<RunFilter, "name" | "status" | "model" | "tool" | "errors" | "since" | "until"> {
  tag?: string[];
  session?: string;
  user?: string;
  minCost?: number;
  maxCost?: number;
  json?: boolean;
}

interface RemovalOptions {
  dryRun?: boolean;
  json?: boolean;
}

export interface PruneOptions extends RemovalOptions {
  olderThan?: number;
  maxSize?: number;
}

export function list(
  options: FilterOptions & { limit?: number; after?: string; sort?: Sort },
): Promise<void> {
  return query(async ({ store }) => {
    const { sort } = options;
    const filter = { ...filterOf(options), sort };
    const cursor = options.after === undefined ? undefined : await cursorAfterRun(store, options.after, sort);
    if (options.json && options.limit === undefined)
      return printJsonArray(matchingRuns(store, filter, cursor));

    const { runs, next } = await runPage(store, { ...filter, cursor, limit: options.limit ?? PAGE });
    if (options.json) return printJsonArray(runs);
    if (runs.length === 0) return sayNoneFound(store, `no run matches.${sourceOfLabels(options)}`);
    await printLines(runLines(new Screen(), runs, filter));
    if (next !== null) say(`there are more. Add --after ${runs.at(-1)?.id} to see them.`);
  });
}

export function search(text: string, options: FilterOptions & { limit?: number }): Promise<void> {
  return query(async ({ store }) => {
    const limit = options.limit ?? (options.json ? undefined : PAGE);
    const { redact } = readingConfig(store.folder)();
    const { hits, hasMore } = await searchWithPseudonyms(
      store,
      { ...filterOf(options), text, limit },
      redact,
    );
    if (options.json) return printJsonArray(hits);
    if (hits.length === 0) return sayNoneFound(store, "nothing matches.");
    await printLines(hitLines(new Screen(), hits));
    if (hasMore) say("there are more. Add words or filters, or raise --limit.");
  });
}

/** `TZ` may hold a rule that has no name, such as `JST-9`. The zone with its offset stands for that. */
function localTimeZone(): string {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  const hoursBehind = Math.round(new Date().getTimezoneOffset() / 60);
  return timeZone && isTimeZone(timeZone) ? timeZone : `Etc/GMT${hoursBehind < 0 ? "" : "+"}${hoursBehind}`;
}

export function stats(options: FilterOptions & { by: Grouping }): Promise<void> {
  return query(async ({ store }) => {
    const found = await runStats(store, { ...filterOf(options), by: options.by, timeZone: localTimeZone() });
    if (options.json) return printLines(jsonLines(found));
    if (found.groups.length === 0) return sayNoneFound(store, "no call matches.");
    await printLines(statsLines(new Screen(), found));
  });
}

const labelConfig = () => ({ redact: keyedPatterns(loadConfigForWriting().redact, new Store()) });

export function showSession(session: string, { json }: { json?: boolean | undefined }): Promise<void> {
  return query(async ({ store }) => {
    const found = await readSession(store, storedForms([session], readingConfig(store.folder)));
    await printLines(json ? jsonLines(found) : sessionLines(new Screen(), found));
  });
}

export function tag(
  run: string,
  tags: string[],
  options: { remove?: boolean; json?: boolean },
): Promise<void> {
  const changeOf = (list: string[]) => (options.remove ? { remove: list } : { add: list });
  return label(run, options, {
    here: (store, id) => tagRun({ store, config: labelConfig }, id, changeOf(tags)),
    onServer: (server, id) => server.tag(id, changeOf(storedTags(tags, labelConfig))),
  });
}

export function score(
  run: string,
  { name, value }: { name: string; value: number },
  options: { comment?: string; json?: boolean },
): Promise<void> {
  const given = { name, value, comment: options.comment ?? null };
  return label(run, options, {
    here: (store, id) => scoreRun({ store, config: labelConfig }, id, given),
    onServer: (server, id) => server.score(id, storedScore(given, labelConfig)),
  });
}

function label(run: string, { json }: { json?: boolean }, change: LabelChange): Promise<void> {
  return withProgress(async ({ store }) => {
    const labels = await labelEveryCopy(store, teamServerIfSet(), run, change, warn);
    await printLines(json ? jsonLines(labels) : labelLines(new Screen(), labels));
  });
}

/** The store here goes first, so that nothing in it can be shipped again. */
export async function removeUser(user: string, options: RemovalOptions & { force?: boolean }): Promise<void> {
  const { dryRun, json } = options;
  checkUser(user);
  const folder = new Store();
  const forms = storedForms([user], readingConfig(folder));
  let here: StoredRun[] = [];
  await query(async ({ store }) => {
    here = await removeUserFromFolder(store, forms, options);
  });
  if (!json) await printRemoved(here, options);

  let there: string[] = [];
  try {
    const server = teamServerIfSet();
    there = (await server?.removeUser(forms, options)) ?? [];
    if (server)
      say(`${dryRun ? "would remove" : "removed"} ${plural(there.length, "run")} on ${server.url}.`);
  } catch (error) {
    if (!(error instanceof RetakeError)) throw error;
    const message = `The user's runs are still on the team server. ${error.message}`;
    throw new RetakeError(error.code, message, { hint: error.hint, cause: error });
  }
  // A score may have been saved here for a run that only the server had.
  if (!dryRun) for (const id of there) if (!folder.has(id)) folder.removeSidecar(id);
  if ((teamServerIfSet() ? there : here).length === 0 && maskedLabel(user, readingConfig(folder)().redact)) {
    warn(
      "a `redact` pattern matches this user. Their runs are found only with the RETAKE_PSEUDONYM_KEY that recorded them.",
    );
  }
  const known = new Set(here.map(({ id }) => id));
  if (json) await printJsonArray([...here, ...there.filter((id) => !known.has(id)).map((id) => ({ id }))]);
}

export async function remove(runs: string[], options: RemovalOptions & { force?: boolean }): Promise<void> {
  await printRemoved(await withProgress(({ store }) => removeRuns(store, runs, options)), options);
}

export async function prune({ olderThan, maxSize, ...options }: PruneOptions): Promise<void> {
  const limits = { olderThanMs: olderThan, maxBytes: maxSize };
  await printRemoved(await withProgress(({ store }) => pruneRuns(store, limits, options)), options);
}

async function printRemoved(runs: StoredRun[], { dryRun, json }: RemovalOptions): Promise<void> {
  if (json) return printJsonArray(runs);
  if (runs.length > 0) await printLines(removalLines(new Screen(), runs));
  const size = bytes(runs.reduce((sum, run) => sum + run.bytes, 0));
  say(`${dryRun ? "would remove" : "removed"} ${plural(runs.length, "run")}, ${size}.`);
}

/** Prints an answer from the catalog, and then a warning for each tape that it could not include. */
function query(answer: (runs: LocalRuns) => Promise<void>): Promise<void> {
  return withProgress(async (runs) => {
    await answer(runs);
    const tapes = await runs.unreadable();
    for (const { id, problem } of tapes.slice(0, MAX_WARNINGS)) {
      warn(`${problem}. It is left out, and \`retake rm ${id}\` removes it.`);
    }
    if (tapes.length > MAX_WARNINGS) warn(`${count(tapes.length - MAX_WARNINGS)} more tapes cannot be read.`);
  });
}

function withProgress<Result>(use: (runs: LocalRuns) => Promise<Result>): Promise<Result> {
  const progress = new Progress();
  return withLocalRuns(new Store(), use, {
    onProgress(done, total) {
      if (done < total) progress.update(() => `indexing runs: ${count(done)} of ${count(total)}`);
      else progress.clear();
    },
  });
}

function filterOf({
  name,
  tag,
  session,
  user,
  status,
  model,
  tool,
  errors,
  since,
  until,
  minCost,
  maxCost,
}: FilterOptions): RunFilter {
  return {
    name,
    tags: tag,
    ...storedFilter({ session, user }, readingConfig(new Store())),
    status,
    model,
    tool,
    errors,
    since,
    until,
    minCostUsd: minCost,
    maxCostUsd: maxCost,
  };
}

function sourceOfLabels({ session, user }: FilterOptions): string {
  if (session === undefined && user === undefined) return "";
  return " A session or user is set while recording, by label() or by `requests` in retake.config.json.";
}

async function sayNoneFound(store: LocalRuns["store"], message: string): Promise<void> {
  if (await hasRuns(store)) say(message);
  else say(`${store.folder.dir} holds no runs yet. Record one with \`retake record -- node agent.js\`.`);
}

import { hash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { isRecord, type Json, tryParseJson } from "../../base/json.ts";
import { KEY_PREFIX, type Part } from "../../redaction/request-credentials.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { Secrets } from "../../redaction/secrets.ts";
import type { CredentialEvent, Untimed } from "../../tape/events.ts";

/**
 * A program may compare a request's credential, or its digest, with a literal in its code, or with an item of a list in a variable.
 * No boundary sees that comparison, so a recording notes where the program has the value.
 */

const SOURCE_FILE = /(?<!-lock)\.([cm]?[jt]sx?|json)$/;
const SKIPPED_FOLDER = /^(\.|node_modules$)/;
/** Credentials are written into the code of small programs only. */
const LIMITS = { entries: 2000, fileBytes: 128 * 1024, bytes: 1024 * 1024 };
/** A whole string, without what a request keeps around its credential: the scheme, and the padding of base64. */
const LITERAL = /(?<=(["'`])(?:Bearer )?)[^\s"'`\\]{3,200}?(?=={0,2}\1)/g;
/** The end of `"sid=abc"`, `"admin:abc"` or `/^Bearer abc$/`, and a key without quotes such as `{ abc1: … }`. */
const PIECE = /(?<=\w[=:]|Bearer )[^\s"'`\\/;,&|$()[\]{}]{3,200}|\b(?=[A-Za-z_]{1,99}\d)\w{3,200}(?= ?:)/g;
const ANY_STRING = /"[^"]*"|'[^']*'|`[^`]*`/g;
/** A tape may set no other variable. */
const LISTS_CREDENTIALS = /^\w*(KEY|TOKEN|SECRET|PASS|AUTH|USERS)\w*$/;

/** A literal, named by nothing that it holds: the `index`th of those on the lines of `file` that have one form. */
interface Place {
  file: string;
  form: string;
  index: number;
  /** How much of its start is no part of the credential. */
  skip: number;
}

const indexes = new Map<string, Map<string, Place>>();

export function sourcesOf(
  parts: readonly Part[],
  root: string,
  env: NodeJS.ProcessEnv,
  { redact }: Scrubber,
): Untimed<CredentialEvent>[] {
  const sent = parts.filter(({ name }) => !/^claims\b/.test(name));
  const lists = sent.length > 0 ? Object.keys(env).filter((name) => LISTS_CREDENTIALS.test(name)) : [];
  const type = "credential";
  return sent.flatMap(({ name, value }) => {
    const place = placeInSource(root, value);
    if (place) return [{ type, site: `literal ${name}`, value: place }];
    return lists.flatMap((variable): Untimed<CredentialEvent>[] => {
      const stored = itemsHolding(env[variable] ?? "", value)
        ?.split(value)
        .map(redact)
        .join(`<secret:${name}>`);
      return stored === undefined ? [] : [{ type, site: `variable ${variable}`, value: stored }];
    });
  });
}

/** The variables that listed a credential of the request, each with its dummy as the only item. */
export function listedCredentials(events: readonly CredentialEvent[]): Record<string, string> {
  const lists = events.flatMap(({ site, value }) => {
    const [kind, name = ""] = site.split(" ");
    return kind === "variable" && LISTS_CREDENTIALS.test(name)
      ? [[name, new Secrets().restore(String(value))]]
      : [];
  });
  return Object.fromEntries(lists);
}

/** The project is read once, when its first run with a credential is kept. */
function placeInSource(root: string, value: string): Json | undefined {
  const index = indexes.get(root) ?? indexOf(root);
  indexes.set(root, index);
  const place = index.get(value);
  return place && { ...place };
}

export function valueInSource(root: string, place: Json): string | undefined {
  const { file, form, index, skip } = (isRecord(place) ? place : {}) as Partial<Place>;
  // The place comes from a tape, so it is only looked up among the files that a recording reads.
  const found = [...sourceFiles(root)].find((one) => one.file === file);
  const literals = found ? [...literalsIn(found.text)] : [];
  return literals.find((one) => one.form === form && one.index === index)?.value.slice(Number(skip));
}

/** `list` without the items that do not hold `value`, which are other people's credentials. */
function itemsHolding(list: string, value: string): string | undefined {
  const holds = (text: string) =>
    text.split(/[\s,;:="'|[\]{}]+/).some((word) => word === value || word.replace(KEY_PREFIX, "") === value);
  if (!list.includes(value) || !holds(list)) return undefined;
  const json = tryParseJson(list);
  const isKept = (item: unknown) => holds(JSON.stringify(item));
  if (Array.isArray(json)) return JSON.stringify(json.filter(isKept));
  if (isRecord(json)) return JSON.stringify(Object.fromEntries(Object.entries(json).filter(isKept)));
  return list.split(/[\s,;|]+/).find(holds);
}

function indexOf(root: string): Map<string, Place> {
  const places = new Map<string, Place>();
  for (const { file, text } of sourceFiles(root)) {
    for (const { value, form, index } of literalsIn(text)) {
      for (const skip of [0, KEY_PREFIX.exec(value)?.[0].length ?? 0])
        if (!places.has(value.slice(skip))) places.set(value.slice(skip), { file, form, index, skip });
    }
  }
  return places;
}

function* literalsIn(text: string): Generator<{ value: string; form: string; index: number }> {
  const counts = new Map<string, number>();
  for (const line of text.split("\n")) {
    let form: string | undefined;
    for (const [value] of [...line.matchAll(LITERAL), ...line.matchAll(PIECE)]) {
      form ??= hash("sha256", line.replace(ANY_STRING, "").replace(PIECE, "").trim()).slice(0, 6);
      const index = counts.get(form) ?? 0;
      counts.set(form, index + 1);
      yield { value, form, index };
    }
  }
}

/** Those nearest to `root` come first. */
function* sourceFiles(root: string): Generator<{ file: string; text: string }> {
  const folders = [""];
  let [entries, bytes] = [0, 0];
  for (const folder of folders) {
    for (const entry of attempt(() => readdirSync(join(root, folder), { withFileTypes: true })) ?? []) {
      if (++entries > LIMITS.entries || bytes > LIMITS.bytes) return;
      const file = folder + entry.name;
      if (entry.isDirectory() && !SKIPPED_FOLDER.test(entry.name)) folders.push(`${file}/`);
      if (!entry.isFile() || !SOURCE_FILE.test(file)) continue;
      const path = join(root, file);
      const text =
        attempt(() => (statSync(path).size > LIMITS.fileBytes ? "" : readFileSync(path, "utf8"))) ?? "";
      bytes += text.length;
      yield { file, text };
    }
  }
}

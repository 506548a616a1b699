import { matchEnd } from "../base/json-text.ts";
import type { Match } from "./substitution.ts";
import { longWords } from "./words.ts";

/** Applies secretlint's recommended rules, which know the key formats of many more issuers than `patterns.ts`. */

/** As much of secretlint's rule interface as these rules use. */
interface Rule {
  meta: { id: string };
  create(
    context: { createTranslator(): () => void; report(problem: { range: [number, number] }): void },
    options: object,
  ): { file(source: { content: string; filePath: string; ext: string }): void };
}

/** These rules need more than one word, or report more than the credential. Other files here cover them. */
const LEFT_OUT = /-(aws|gcp|privatekey|basicauth|database-connection-string|filter-comments)$/;

const MIN_KEY_LENGTH = 22;
/** What a key may have before and after its longest word. */
const BEFORE_WORD = /(?:(?<=^|\W|\\[nrt])[A-Za-z]{2,3}\.|https:\/\/hooks\.[\w./]+\/)$/;
const AFTER_WORD = /[\w.+/=-]{0,2000}/y;
/** An issuer's key starts with a short prefix. The rules are slow, so they see only such words. */
const HAS_PREFIX = /^(?:[A-Za-z]{2,8}[_.-]|dapi|https:)/;
const PROVIDER_ID =
  /^(?:chatcmpl|call|toolu|srvtoolu|tooluse|msg|resp|req|rs|fc|fp|item|event|gen|file|run)[_-]/;

let scan: ((word: string) => Match[]) | undefined;

export function findIssuedKeys(text: string): Match[] {
  const keys: Match[] = [];
  for (const word of longWords(text, MIN_KEY_LENGTH)) {
    const run = text.slice(word.start, word.end);
    if (PROVIDER_ID.test(run) || !/\d|[a-z][A-Z]{2}/.test(run)) continue;
    const before = /[./]/.test(text.charAt(word.start - 1))
      ? text.slice(Math.max(0, word.start - 80), word.start)
      : "";
    const from = word.start - (BEFORE_WORD.exec(before)?.[0].length ?? 0);
    if (!HAS_PREFIX.test(text.slice(from, from + 9))) continue;
    scan ??= loadRules();
    for (const { start, end, name } of scan(text.slice(from, matchEnd(AFTER_WORD, text, word.end))))
      keys.push({ start: from + start, end: from + end, name });
  }
  return keys;
}

/** The rules take milliseconds to load, so a run that has no such word does without them. */
function loadRules(): (word: string) => Match[] {
  const { rules } = require("@secretlint/secretlint-rule-preset-recommend") as { rules: Rule[] };
  let found: Match[] = [];
  const handlers = rules
    .filter(({ meta }) => !LEFT_OUT.test(meta.id))
    .map((rule) => {
      const name = `${rule.meta.id.replace(/.*-rule-/, "")}-token`;
      const report = ({ range: [start, end] }: { range: [number, number] }) =>
        found.push({ start, end, name });
      return rule.create({ createTranslator: () => () => {}, report }, {});
    });
  return (content) => {
    found = [];
    for (const handler of handlers) handler.file({ content, filePath: "", ext: "" });
    return found;
  };
}

import { matchEnd } from "../base/json-text.ts";
import { ITEM_SUFFIX } from "../tape/values.ts";
import { isCode, isCredential } from "./literals.ts";
import { classOfItems, classOfName, NAME_WORD, type NameClass } from "./names.ts";
import { PLACE_WORD, PLACES } from "./places.ts";
import type { Match } from "./substitution.ts";
import { tableAt } from "./tables.ts";
import { wordStart } from "./words.ts";

/**
 * Finds credentials by the text around them. That text may be inside JSON at any depth, so a quote is `\\*"` and a
 * line break is also `\\+n`.
 */

/** The most characters between the start of a credential's context and its value, or in a value. */
export const MAX_CONTEXT = 160;
export const MAX_VALUE = 4096;

const NAME_END = new RegExp(String.raw`(?:${NAME_WORD.source})[\w-]{0,32}`, "gi");
const MAX_NAME_LENGTH = 64;

/** A terminal's colours, and the end of Markdown's bold. */
const STYLE = String.raw`(?:(?:\x1b|\\+u001b)\[[\d;]{0,12}[mK]|\*\*(?=[: ])){0,4}`;
const STYLES = new RegExp(STYLE, "g");

/** What may stand between a name and its value. */
const ASSIGNMENT = new RegExp(
  String.raw`(?:\\*["']\]?)?${STYLE}(?:: ?(?:str|string) (?==))?[ \t]{0,40}(?::=|=>|:(?!:)|=(?!=)|(?:\|\||\?\?)(?= \\*["']))${STYLE}[ \t]{0,40}${STYLE}(?:[bru](?=\\*["']))?`,
  "y",
);
/** After an assignment: a string that a formatter has moved to the next line, or a YAML block. */
const NEXT_LINE = /(?:[|>]-?(?:\r?\n|\\+n) {1,40}|(?:\r?\n|\\+n)[ \t]{1,40}(?=\\*["']))/y;
/** As in `define("NAME", "value")`, and in `setName("value")`. */
const SECOND_ARGUMENT = /(?<=\(\\{0,7}["'][\w-]{1,64})\\*["'], ?(?=\\*["'])/y;
const SETTER_ARGUMENT = /(?<=\b(?:set|with)\w{1,64})\((?=\\*["'])/y;
const NEXT_ARGUMENT = / +(?!-)|\\*["'],(?:\s|\\+n){0,40}(?=\\*["'][^-])/y;
const VALUE_FIELD =
  /(?:\\*["'],)?(?:\s|\\+n){0,40}(?:\\*["'])?[vV]alue(?:\\*["'])?: ?|\\*["'] value=(?=\\*["'])/y;
const FORM_PART = /"\r\n\r\n(?=[^\r\n]+\r\n--)/y;
const ELEMENT = />(?=[^<\n]{1,256}<\\?\/)/y;

const QUOTE = /\\*["'`]/y;
const SCHEME = /(?:Bearer|Basic|Token|token|Bot|Api-Key) +/y;
/** An unquoted value ends at white space, a quote, an escape, a closing tag, or the next field of a form. */
const WORD = /(?:(?![&;,][\w .%[\]-]{1,40}=|<\\?\/)[^\s"'`\\\p{Cc}]|(?<=\w)'(?=\w)){1,4096}/uy;
const END_OF_LINE = /[ \t]*(?:$|[\r\n#"]|\\+[rn"])/y;

/** What follows a list's name, up to its first item, and then what follows each item. */
const LIST =
  /(?:\\*["'])? ?(?::|=>?) ?[[(](?:\s|\\+[nrt]){0,80}(?=\\*["'])|:(?:\r?\n|(?:\\+r)?\\+n) {0,40}- /y;
const NEXT_ITEM = /,(?:\s|\\+[nrt]){0,80}(?=\\*["'])|(?:\r?\n|(?:\\+r)?\\+n) {0,40}- /y;

/** A setting that has a line to itself, and the words of its value after the first. */
const STARTS_LINE = /(?<=(?:^|\n|\\n|[:[] ?\\*")[ \t]{0,40}(?:- )?)/y;
const MORE_WORDS =
  /(?: [^\s"'`\\#$=|&;:,()<>[\]{}/.+*?-][^\s"`\\=|;,()<>[\]{}/]{0,63}){1,24}(?=[ \t]*(?:$|[\r\n]|\\+[rn]|\\*"[,}\]])| +#)/y;
/** In `NAME=value command`, the value is one word. */
const COMMAND =
  /^ (?:psql|pg_\w+|mysql\w*|mongo\w*|redis-cli|node|np[mx]|pnpm|yarn|bun|deno|python\d?|pytest|uv|ruby|rails|rake|bundle|php|java|mvn|go|cargo|make|docker|kubectl|terraform|aws|git|gh|curl|sudo|env|exec|(?:ba|z|s)?sh|sshpass|retake)\b/;
const PROSE_OR_CODE =
  /\b(?:the|an?|to|of|for|in|is|are|be|was|must|or|and|if|not|with|from|as|new|await|typeof)\b|[.:]$/i;

/** The start of a tail of a stream that may be a credential's context, or part of its value. */
const OPEN_CONTEXT = new RegExp(
  String.raw`(?:${NAME_WORD.source})[\w-]{0,32}(?:[\\"'\] \t]*$|[\\"'\] \t]*[:=>,].*$|\s+\S*$)|:\\*/\S*$|:[^\s":]+$|bearer \S*$|(?:curl|mysql|redis-cli|identified | login ).*$`,
  "i",
);

const OPEN_LIST = new RegExp(
  String.raw`(?:${NAME_WORD.source})[\w-]{0,32}["']? ?(?:[:=] ?[[(]|:)(?:\r?\n[ \t]*(?:["']|- ).*)*(?:\r?\n[ \t]*-?)?$`,
  "i",
);

export function findByContext(text: string): Match[] {
  return [
    ...(PLACE_WORD.test(text) ? findInPlaces(text) : []),
    ...(NAME_WORD.test(text) ? findByNames(text) : []),
  ];
}

function findInPlaces(text: string): Match[] {
  const found: Match[] = [];
  for (const { name, nameClass, pattern } of PLACES) {
    for (const { 0: match, 1: value = "", index } of text.matchAll(pattern)) {
      const end = index + match.length;
      if (isCredential(value, nameClass))
        found.push({ start: end - value.length, end, name, contextStart: index });
    }
  }
  return found;
}

function findByNames(text: string): Match[] {
  const found: Match[] = [];
  let searchedTo = 0;
  let tableEnd = 0;
  for (const { 0: tail, index } of text.matchAll(NAME_END)) {
    const nameEnd = index + tail.length;
    // Fast path: most of these words are prose or code.
    if (index < searchedTo || !/[\\"':=>(*,;\s\p{Cc}]/u.test(text.charAt(nameEnd))) continue;
    const table = index < tableEnd ? undefined : tableAt(text, nameEnd);
    tableEnd = table?.end ?? tableEnd;
    for (const match of table?.matches ?? []) found.push(match);
    const name = text.slice(wordStart(text, index, MAX_NAME_LENGTH), nameEnd);
    const ranges = itemsOfList(text, name, nameEnd) ?? [valueOfName(text, name, nameEnd)];
    searchedTo = ranges.at(-1)?.end ?? nameEnd;
    const contextStart = Math.max(0, nameEnd - name.length - 2);
    for (const range of ranges) if (range) found.push({ ...range, name, contextStart });
  }
  return found;
}

/** The credential in the value of a field, or in the argument after a flag. */
export function findInField(field: string, value: string): Match | undefined {
  if (value.length > MAX_VALUE) return undefined;
  const name = field.endsWith(ITEM_SUFFIX) ? field.slice(0, -ITEM_SUFFIX.length) : field;
  const nameClass = name === field ? classOfName(name) : classOfItems(name);
  const range = nameClass && credentialIn(value, 0, value.length, nameClass);
  return range && !(field.startsWith("-") && value.startsWith("-")) ? { ...range, name } : undefined;
}

/** Where a stream must be held back from, so that a credential is seen together with its context. */
export function openContextStart(text: string): number {
  return Math.min(openListStart(text), openValueStart(text));
}

function openListStart(text: string): number {
  const lastLines = text.slice(-MAX_CONTEXT);
  // Fast path: the text does not end in a list that has a line for each item.
  if (!/(?:[[(:]|["'],?|- \S+)\r?\n[ \t]*(?:["'-].*)?$/.test(lastLines)) return text.length;
  const from = Math.max(0, text.length - MAX_VALUE);
  const open = OPEN_LIST.exec(text.slice(from));
  return open ? Math.max(0, wordStart(text, from + open.index, MAX_NAME_LENGTH) - 2) : text.length;
}

function openValueStart(text: string): number {
  const from = Math.max(text.lastIndexOf("\n") + 1, text.length - 3 * MAX_CONTEXT);
  const open = OPEN_CONTEXT.exec(text.slice(from));
  if (!open) return text.length;
  // What comes before a name tells code from data.
  return Math.max(from, wordStart(text, from + open.index, MAX_NAME_LENGTH) - 2);
}

type Range = Pick<Match, "start" | "end">;

/** `undefined` where no list follows the name. */
function itemsOfList(text: string, name: string, nameEnd: number): (Range | undefined)[] | undefined {
  let at = matchEnd(LIST, text, nameEnd);
  const nameClass = at === undefined ? undefined : classOfItems(name);
  if (!nameClass) return undefined;
  const items: (Range | undefined)[] = [];
  while (at !== undefined) {
    const start: number = matchEnd(QUOTE, text, at) ?? at;
    const quote = text.slice(at, start);
    const end = quote ? closingQuote(text, quote, start) : matchEnd(WORD, text, start);
    // An item that ends in a colon is the first key of a mapping.
    if (end === undefined || (!quote && text[end - 1] === ":")) break;
    if (quote || !text.slice(start, end).includes("=")) items.push(credentialIn(text, start, end, nameClass));
    at = matchEnd(NEXT_ITEM, text, end + quote.length);
  }
  return items;
}

function valueOfName(text: string, name: string, nameEnd: number): Range | undefined {
  const after = (pattern: RegExp) => matchEnd(pattern, text, nameEnd);
  const isFlag = name.startsWith("--");
  const isTag = text[nameEnd - name.length - 1] === "<";
  const whole = after(isTag ? ELEMENT : FORM_PART);
  const near = isTag ? whole : (whole ?? after(ASSIGNMENT) ?? after(isFlag ? NEXT_ARGUMENT : VALUE_FIELD));
  const far =
    near === undefined ? (after(SECOND_ARGUMENT) ?? after(SETTER_ARGUMENT)) : matchEnd(NEXT_LINE, text, near);
  const start = far ?? near;
  const ownClass = start === undefined ? undefined : classOfName(name);
  if (start === undefined || !ownClass) return undefined;
  // Labels and documentation also stand that far from a name, so a plain word there is no password.
  const nameClass = far !== undefined && ownClass === "password" ? "token" : ownClass;
  if (whole) return credentialIn(text, start, matchEnd(/[^<\r]*/y, text, start) ?? start, nameClass);

  const separator = text.slice(nameEnd, start).replace(STYLES, "");
  // Test runners print this before a test's name.
  if (name === "PASS" && separator === ": ") return undefined;
  const isNameQuoted = /^\\*["']/.test(separator);
  const opened = matchEnd(QUOTE, text, start);
  if (opened !== undefined) {
    const end = closingQuote(text, text.slice(start, opened), opened);
    if (end === undefined) return undefined;
    // In `input("Password: ")`, the quote ends a string and does not start one.
    const isOutside = !isNameQuoted && /^[\s,:;.+)\]}]|(?<!\\)"\s*[,:}\]]|\\n/.test(text.slice(opened, end));
    // In source code, a constant that is called a token is as often a lexer's as a service's.
    const isConstant = !isNameQuoted && separator.includes(" ") && name.endsWith("TOKEN");
    const valueClass = isConstant ? classOfName(name.toLowerCase()) : nameClass;
    return isOutside || !valueClass ? undefined : credentialIn(text, opened, end, valueClass);
  }
  // After a quoted name, this is a number, a keyword or a variable.
  if (isNameQuoted) return undefined;
  const before = text.slice(Math.max(0, nameEnd - name.length - 2), nameEnd - name.length);
  const isSetting =
    nameClass === "password" && matchEnd(STARTS_LINE, text, nameEnd - name.length) !== undefined;
  const phrase = isSetting && !isFlag ? severalWords(text, start, separator) : undefined;
  return phrase ?? unquotedValue(text, start, nameClass, { name, separator, before });
}

/** An unquoted password that runs to the end of its line, as YAML, INI and `.env` allow. */
function severalWords(text: string, start: number, separator: string): Range | undefined {
  const wordEnd = matchEnd(WORD, text, start) ?? start;
  const end = matchEnd(MORE_WORDS, text, wordEnd);
  if (end === undefined || isCode(text.slice(start, wordEnd), false)) return undefined;
  const isOtherText =
    separator === "=" ? COMMAND.test(text.slice(wordEnd, end)) : PROSE_OR_CODE.test(text.slice(start, end));
  return isOtherText ? undefined : credentialIn(text, start, end, "password");
}

function unquotedValue(
  text: string,
  from: number,
  nameClass: NameClass,
  { name, separator, before }: Record<"name" | "separator" | "before", string>,
): Range | undefined {
  const start = matchEnd(SCHEME, text, from) ?? from;
  const wordEnd = matchEnd(WORD, text, start) ?? start;
  const value = text.slice(start, wordEnd).replace(/[,;:.)\]}]{1,8}$/, "");
  const end = start + value.length;
  const endsLine = end === wordEnd && matchEnd(END_OF_LINE, text, end) !== undefined;

  const isArgument = /[(.]$|[ ,] $/.test(before) || /[,)]/.test(text.charAt(end));
  let mayBeVariable = true;
  if (separator === "=") mayBeVariable = isArgument && name !== name.toUpperCase();
  else if (separator.trim() === ":") mayBeVariable = !endsLine || /^[A-Z][a-z]+[A-Z]/.test(value);
  else if (separator.trim() === "") mayBeVariable = /^[A-Z]+$/.test(value) || /^[a-z]{1,4}$/.test(value);
  if (start > from) mayBeVariable = value.length < 16;
  return isCode(value, mayBeVariable) ? undefined : credentialIn(text, start, end, nameClass);
}

function credentialIn(text: string, from: number, end: number, nameClass: NameClass): Range | undefined {
  const start = Math.min(end, matchEnd(SCHEME, text, from) ?? from);
  return isCredential(text.slice(start, end), nameClass) ? { start, end } : undefined;
}

/** Where the string that `quote` opened ends, if it does so on the same line and inside any outer string. */
function closingQuote(text: string, quote: string, from: number): number | undefined {
  const escapes = quote.length - 1;
  let backslashes = 0;
  for (let at = from; at < Math.min(text.length, from + MAX_VALUE) && text[at] !== "\n"; at++) {
    if (text[at] === quote.at(-1)) {
      if (backslashes < escapes) return undefined;
      // Each level of JSON doubles the backslashes, and adds one before a quote.
      if (backslashes % (2 * quote.length) === escapes) return at - escapes;
    }
    backslashes = text[at] === "\\" ? backslashes + 1 : 0;
  }
  return undefined;
}

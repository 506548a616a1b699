import { looksLikeJson } from "../base/json-text.ts";
import { listIn } from "../base/lists.ts";
import { JWT_PREFIX } from "./jwt.ts";

/** Its group is the name, if it is that of a secret. */
export const ANY_PLACEHOLDER = new RegExp(
  String.raw`(?:${JWT_PREFIX})?<secret:([\w.-]*)(?::\w+)?>|<redacted:[\w-]+>`,
  "g",
);
/** Stands for each placeholder in a line's shape. */
export const MARK = "\0";

/** A line without its placeholders' names, escapes and white space, which is the same inside JSON. */
export function shapeOf(line: string): string {
  return line.replace(ANY_PLACEHOLDER, MARK).replace(/\\+[rt]?|\s/g, "");
}

interface Place {
  before: string;
  after: string;
  values: string[];
}

/** The keys in today's files. A `<redacted:…>` does not say which key it was, so each goes by the rest of its line. */
export class RedactedLines {
  /** By file, and then by placeholder. */
  readonly #files = new Map<string, Map<string, Place[]>>();

  /** `stored` is the file's redacted text, and `values` are what its `<redacted:…>` stand for, in order. */
  set(path: string, stored: string, values: readonly string[]): void {
    const places = new Map<string, Place>();
    const byPlaceholder = new Map<string, Place[]>();
    for (const [index, { placeholder, before, after }] of placeholdersIn(stored).entries()) {
      // A line with no words could be any other.
      if (!/\w/.test(before + after)) continue;
      const key = [placeholder, before, after].join("\n");
      const place = places.get(key) ?? { before, after, values: [] };
      if (!places.has(key)) listIn(byPlaceholder, placeholder).push(place);
      places.set(key, place);
      place.values.push(values[index] ?? placeholder);
    }
    if (places.size > 0) this.#files.set(path, byPlaceholder);
  }

  restore(text: string): string {
    if (this.#files.size === 0 || !text.includes("<redacted:")) return text;
    const places = placeholdersIn(text).map((one) => this.#placeOf(one));
    const uses = new Map<Place | undefined, number[]>();
    for (const [index, place] of places.entries()) listIn(uses, place).push(index);

    const restored: string[] = [];
    for (const [place, indexes] of uses) {
      const values = place?.values ?? [];
      // Lines that are alike are paired in order, but only if both sides have as many.
      if (values.length !== indexes.length && new Set(values).size !== 1) continue;
      for (const [order, index] of indexes.entries()) restored[index] = values[order % values.length] ?? "";
    }
    const isJson = looksLikeJson(text);
    let index = 0;
    return text.replace(/<redacted:[\w-]+>/g, (placeholder) => {
      const value = restored[index++] ?? placeholder;
      return isJson ? JSON.stringify(value).slice(1, -1) : value;
    });
  }

  /** Output may have more on a line, such as its number, so the longest line that fits is taken. */
  #placeOf({ placeholder, before, after }: Occurrence): Place | undefined {
    const lengthOf = (place: Place) => place.before.length + place.after.length;
    const [best, ...others] = [...this.#files.values()]
      .flatMap((file) => file.get(placeholder) ?? [])
      .filter((place) => before.endsWith(place.before) && after.startsWith(place.after))
      .sort((a, b) => lengthOf(b) - lengthOf(a));
    const isRival = (other: Place) =>
      best && lengthOf(other) === lengthOf(best) && String(other.values) !== String(best.values);
    return others.some(isRival) ? undefined : best;
  }
}

type Occurrence = Record<"placeholder" | "before" | "after", string>;
/** How much of a line on each side of a placeholder is compared. */
const CONTEXT_LENGTH = 200;

function placeholdersIn(stored: string): Occurrence[] {
  return stored.split(/\\+n|\n/).flatMap((line) => {
    if (!line.includes("<redacted:")) return [];
    const shape = shapeOf(line.replaceAll(MARK, ""));
    let at = -1;
    return Array.from(line.matchAll(ANY_PLACEHOLDER), ([placeholder]) => {
      at = shape.indexOf(MARK, at + 1);
      const before = shape.slice(Math.max(0, at - CONTEXT_LENGTH), at);
      return { placeholder, before, after: shape.slice(at + 1, at + 1 + CONTEXT_LENGTH) };
    }).filter(({ placeholder }) => placeholder.startsWith("<redacted:"));
  });
}

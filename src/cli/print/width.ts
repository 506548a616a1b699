import { eastAsianWidth } from "get-east-asian-width";

/** Measuring and cutting text in terminal columns. */

const ONE_COLUMN_EACH = /^[\x20-\x7e·–…←→│›✓✗]*$/;
const EMOJI = /\p{Emoji_Presentation}|\uFE0F/u;
const INVISIBLE = /^[\p{Mark}\p{Default_Ignorable_Code_Point}]+$/u;

/** Code points that combine into one character. Text without any skips the segmenter, which is slow. */
const JOINING = /\p{Mark}|\p{Join_Control}|\p{Emoji_Modifier}|\p{Regional_Indicator}|[\u1100-\u11ff]/u;

let segmenter: Intl.Segmenter | undefined;

export function widthOf(text: string): number {
  if (ONE_COLUMN_EACH.test(text)) return text.length;
  let width = 0;
  for (const character of charactersOf(text)) width += characterWidth(character);
  return width;
}

/** The longest start of `text` that fits. */
export function startOf(text: string, width: number): string {
  const start = text.slice(0, Math.max(0, width) + 1);
  if (ONE_COLUMN_EACH.test(start)) return start.slice(0, Math.max(0, width));
  let [used, end] = [0, 0];
  // Assumes at most 16 code units for each column, so that a very long text is not segmented whole.
  for (const character of charactersOf(text.slice(0, width * 16))) {
    used += characterWidth(character);
    if (used > width) break;
    end += character.length;
  }
  return text.slice(0, end);
}

export function truncate(text: string, width: number): string {
  if (width === Number.POSITIVE_INFINITY || startOf(text, width) === text) return text;
  return width < 1 ? "" : `${startOf(text, width - 1)}…`;
}

/** Breaks one line between words, or inside a word that is too long by itself. */
export function* wrap(line: string, width: number): Generator<string> {
  let rest = line;
  while (width !== Number.POSITIVE_INFINITY) {
    const fitting = startOf(rest, Math.max(width, 2));
    if (fitting.length === rest.length || fitting === "") break;
    const space = rest.lastIndexOf(" ", fitting.length);
    const atSpace = space > fitting.length / 2;
    yield atSpace ? rest.slice(0, space) : fitting;
    rest = rest.slice(atSpace ? space + 1 : fitting.length);
  }
  yield rest;
}

function* charactersOf(text: string): Generator<string> {
  if (!JOINING.test(text)) return yield* text;
  segmenter ??= new Intl.Segmenter();
  for (const { segment } of segmenter.segment(text)) yield segment;
}

function characterWidth(character: string): number {
  if (INVISIBLE.test(character)) return 0;
  return EMOJI.test(character) ? 2 : eastAsianWidth(character.codePointAt(0) ?? 0);
}

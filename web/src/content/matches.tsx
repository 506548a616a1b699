import { createContext, type ReactNode, use } from "react";

/** The phrases that a search found. Text below marks them, and unfolds as far as they are. */
export const Sought = createContext<readonly string[]>([]);

const MAX_MARKS = 200;

/** The offset at which the first occurrence of every phrase has ended, or 0 where there is none. */
export function endOfMatches(text: string, phrases: readonly string[]): number {
  const matches = phrases.map((phrase) => patternOf([phrase]).exec(text));
  return Math.max(0, ...matches.map((match) => (match ? match.index + match[0].length : 0)));
}

export function useHasMatch(text: string): boolean {
  return endOfMatches(text, use(Sought)) > 0;
}

export function Marked({ text }: { text: string }): ReactNode {
  const phrases = use(Sought);
  if (phrases.length === 0) return text;
  // Splitting at a group leaves the matches at the odd places.
  const pieces = text.split(patternOf(phrases));
  const isMarked = (piece: string, index: number) =>
    index % 2 === 1 && (index < 2 * MAX_MARKS || /\s/.test(piece));
  return pieces.map((piece, index) => (isMarked(piece, index) ? <mark key={index}>{piece}</mark> : piece));
}

/**
 * Scrolls to the longest mark of the text that holds the most of what was sought. In a transcript it looks in the
 * newest message with a mark, and with `role` if that is given, since the earlier ones are hits of earlier steps.
 */
export function scrollToBestMatch(pane: Element, role: string | null): void {
  const marked = [...pane.querySelectorAll<HTMLElement>(".message:has(mark)")];
  const root = marked.findLast(({ dataset }) => role === null || dataset.role === role) ?? pane;
  const byText = Map.groupBy(root.querySelectorAll("mark"), (mark) => mark.parentElement);
  const lengthOf = (marks: Element[]) =>
    [...new Set(marks.map((mark) => mark.textContent.toLowerCase()))].join("").length;
  const [best = []] = [...byText.values()].sort((a, b) => lengthOf(b) - lengthOf(a));
  best.sort((a, b) => lengthOf([b]) - lengthOf([a]))[0]?.scrollIntoView({ block: "center" });
}

function patternOf(phrases: readonly string[]): RegExp {
  const sources = phrases
    .toSorted((a, b) => b.length - a.length)
    .map((phrase) => phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"));
  return new RegExp(`(${sources.join("|")})`, "i");
}

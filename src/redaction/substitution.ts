/** What a rule has found. */
export interface Match {
  start: number;
  end: number;
  name: string;
  /** Its value becomes a known secret. Otherwise it is only redacted where it stands. */
  isLearned?: boolean;
  /** What is stored in its place, where that is a pseudonym. */
  replacement?: string | undefined;
  /** Where the text starts that gave it away, if that is before it. */
  contextStart?: number | undefined;
}

export interface Substitution {
  start: number;
  end: number;
  replacement: string;
  contextStart?: number | undefined;
}

/** `substitutions` must be in order and without overlaps. */
export function substitute(text: string, substitutions: readonly Substitution[]): string {
  if (substitutions.length === 0) return text;
  const pieces: string[] = [];
  let position = 0;
  for (const { start, end, replacement } of substitutions) {
    pieces.push(text.slice(position, start), replacement);
    position = end;
  }
  pieces.push(text.slice(position));
  return pieces.join("");
}

type Range = Pick<Substitution, "start" | "end">;

/** Sorts by position. Of two that overlap, the earlier one is kept, or else the longer one. */
export function withoutOverlaps<Item extends Range>(ranges: Item[]): Item[] {
  let position = 0;
  return ranges
    .sort((a, b) => a.start - b.start || b.end - a.end)
    .filter(({ start, end }) => {
      if (start < position) return false;
      position = end;
      return true;
    });
}

/** The ranges among `sorted`, which are in order and without overlaps, that overlap `range`. */
export function overlapping<Item extends Range>(range: Range, sorted: readonly Item[]): Item[] {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((sorted[middle]?.end ?? 0) <= range.start) low = middle + 1;
    else high = middle;
  }
  while ((sorted[high]?.start ?? Infinity) < range.end) high++;
  return sorted.slice(low, high);
}

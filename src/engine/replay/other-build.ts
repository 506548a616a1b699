/**
 * A bundler names its chunks and functions anew in each build, and the site of a read holds both. So where a tape comes
 * from another build, as when `next dev` replays what `next start` recorded, reads in chunks are paired by their order.
 */

/** As in `Date .next/server/chunks/a.js:b (chunk) via nanoid`. A read that a module makes as it loads has `(loading)`. */
const IN_CHUNK = /^(\S+) (.*):[^:]*( \((?:chunk|loading)\).*)$/;

interface Sequence {
  /** `group` is the same for the reads between two other events, whose order a tape keeps only within a site. */
  values: { group: number }[];
  taken: number;
}

export class OtherBuild<Reads extends Sequence> {
  readonly #isLoaded: (file: string) => boolean;
  /** By step, API and what follows the function's name. */
  readonly #recorded = new Map<string, Map<Reads, string>>();
  /** The site that first took from each sequence. */
  readonly #takers = new Map<Reads, string>();

  constructor(isLoaded: (file: string) => boolean) {
    this.#isLoaded = isLoaded;
  }

  add(step: number | undefined, site: string, reads: Reads): void {
    const { kind, file } = parse(step, site) ?? {};
    if (kind && file) this.#recorded.set(kind, (this.#recorded.get(kind) ?? new Map()).set(reads, file));
  }

  /** The recorded reads whose next value stands for a read at `site`, which the tape lacks. */
  readsFor(step: number | undefined, site: string): Reads | undefined {
    const left = [...(this.#recorded.get(parse(step, site)?.kind ?? "") ?? [])]
      .filter(([reads, file]) => reads.taken < reads.values.length && !this.#isLoaded(file))
      .map(([reads]) => reads);
    const groupOf = (reads: Reads) => reads.values[reads.taken]?.group ?? 0;
    const earliest = Math.min(...left.map(groupOf));
    const due = left.filter((reads) => groupOf(reads) === earliest);
    const found =
      due.find((reads) => this.#takers.get(reads) === site) ??
      due.find((reads) => !this.#takers.has(reads)) ??
      due[0];
    if (found && !this.#takers.has(found)) this.#takers.set(found, site);
    return found;
  }
}

function parse(step: number | undefined, site: string): { kind: string; file: string } | undefined {
  const [, api, file, rest] = IN_CHUNK.exec(site) ?? [];
  return file === undefined ? undefined : { kind: `${step ?? 0} ${api}${rest}`, file };
}

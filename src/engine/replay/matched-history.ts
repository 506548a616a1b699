import type { PiecedJson } from "../../analysis/json-pieces.ts";
import { RecentBodies } from "../recent-bodies.ts";

type Piece = PiecedJson["pieces"][number];

/** Two bodies with `null` for each list item that has matched before. Every other item keeps its index. */
export interface NewParts {
  /** `undefined` where nothing has matched before. */
  texts: [recorded: string, actual: string] | undefined;
  /** Call this once the two bodies are known to match. */
  remember(): void;
}

/**
 * Each request of a conversation repeats its history. Once that differs from the tape in a way that is let pass, every
 * later request differs too, so this keeps the history from being parsed and compared each time.
 */
export class MatchedHistory {
  readonly #recorded = new RecentBodies();
  readonly #actual = new RecentBodies();
  /** By a piece of today's, the recorded one that it matched. */
  readonly #matched = new WeakMap<Piece, Piece>();

  newIn(recorded: string, actual: string): NewParts {
    const [before, now] = [this.#recorded.read(recorded).pieces, this.#actual.read(actual).pieces];
    if (before.length !== now.length || !now.every((piece, at) => isSamePlace(piece, before[at])))
      return { texts: undefined, remember() {} };
    const isOld = now.map((piece, at) => piece.kind === "element" && this.#matched.get(piece) === before[at]);
    const textOf = (pieces: readonly Piece[]) =>
      pieces.map(({ text, from }, at) => (!isOld[at] ? text : from === "array" ? ",null" : "null")).join("");
    return {
      texts: isOld.includes(true) ? [textOf(before), textOf(now)] : undefined,
      remember: () => {
        for (const [at, piece] of now.entries())
          if (!isOld[at]) this.#matched.set(piece, before[at] as Piece);
      },
    };
  }
}

function isSamePlace(one: Piece, other: Piece | undefined): boolean {
  return one.kind === other?.kind && ("key" in one && one.key) === ("key" in other && other.key);
}

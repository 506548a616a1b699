import { listIn } from "../../base/lists.ts";
import type { Item, Mark, Side } from "./side.ts";

/** A mark of each run that should be equal and is not. One is missing where only the other run has it. */
export interface Mismatch {
  a?: Mark | undefined;
  b?: Mark | undefined;
}

/**
 * Finds what differs between paired items, given in A's order. A difference is reported where it enters the
 * run: a result that changed is not reported again in the request that passes it on, nor a changed list of
 * tools in each call that offers it.
 */
export class Comparison {
  readonly #a: Side;
  readonly #b: Side;
  readonly #echoesA: Map<number, Mark[]>;
  readonly #echoesB: Map<number, Mark[]>;
  readonly #reportedSetups = new Set<string>();

  constructor(a: Side, b: Side) {
    this.#a = a;
    this.#b = b;
    this.#echoesA = echoesBySource(a);
    this.#echoesB = echoesBySource(b);
  }

  mismatches(a: Item, b: Item): Mismatch[] {
    const setup = fieldMismatches(a, b, "setup").filter((mismatch) => this.#isFirstReport(mismatch));
    const told = pairUp(
      this.#untold(a, this.#a, b, this.#b, this.#echoesB),
      this.#untold(b, this.#b, a, this.#a, this.#echoesA),
    );
    const own = [...fieldMismatches(a, b, "input"), ...fieldMismatches(a, b, "output")];
    return [...setup, ...(told.length > 0 ? told : reordered(a, b)), ...own];
  }

  /** What `item` newly tells its model that the other run does not. */
  #untold(item: Item, side: Side, other: Item, otherSide: Side, otherEchoes: Map<number, Mark[]>): Mark[] {
    // A call that only one run makes may be the first to carry a message that both runs send.
    const heard = [other, ...unpairedBefore(other, otherSide)]
      .flatMap(({ marks }) => marks)
      .filter(({ role }) => role === "said" || role === "echo");
    const takeHeard = (mark: Mark) => {
      const index = heard.findIndex((one) => isSameMark(one, mark));
      return index >= 0 && heard.splice(index, 1).length > 0;
    };
    return item.marks.filter((mark) => {
      if (mark.role === "said") return !takeHeard(mark) && !isEchoOfDifference(mark, heard, otherSide);
      if (mark.role !== "echo") return false;
      const source = side.steps.get(mark.source ?? 0);
      if (takeHeard(mark) || !source?.partner || outputDiffers(source)) return false;
      return !otherEchoes.get(source.partner.n ?? 0)?.some((echo) => isSameMark(echo, mark));
    });
  }

  #isFirstReport({ a, b }: Mismatch): boolean {
    const key = `${(a ?? b)?.field} ${a?.digest} ${b?.digest}`;
    const isFirst = !this.#reportedSetups.has(key);
    this.#reportedSetups.add(key);
    return isFirst;
  }
}

/** A result with no step of its own, where the other run has the step: a call that a hook skipped, say. */
function isEchoOfDifference(mark: Mark, heard: Mark[], otherSide: Side): boolean {
  if (mark.field !== "tool result") return false;
  const index = heard.findIndex(
    ({ role, field, source }) =>
      role === "echo" && field === mark.field && !otherSide.steps.get(source ?? 0)?.partner,
  );
  return index >= 0 && heard.splice(index, 1).length > 0;
}

/** The same messages in another order. Tool results may come in any, as parallel calls finish. */
function reordered(a: Item, b: Item): Mismatch[] {
  const spoken = ({ marks }: Item) =>
    marks.filter(({ role, field }) => role === "said" && field !== "tool result");
  const [ofA, ofB] = [spoken(a), spoken(b)];
  const keys = (marks: Mark[]) => marks.map(({ field, digest }) => field + digest);
  const [keysA, keysB] = [keys(ofA), keys(ofB)];
  const index = keysA.findIndex((key, at) => key !== keysB[at]);
  const areSame = index >= 0 && keysA.toSorted().join() === keysB.toSorted().join();
  return areSame ? [{ a: ofA[index], b: ofB[index] }] : [];
}

function outputDiffers(item: Item): boolean {
  return item.partner !== undefined && fieldMismatches(item, item.partner, "output").length > 0;
}

/** The calls just before `item` in its conversation that the other run lacks. */
function unpairedBefore(item: Item, { steps }: Side): Item[] {
  const before: Item[] = [];
  for (
    let call = steps.get(item.previous ?? 0);
    call && !call.partner;
    call = steps.get(call.previous ?? 0)
  ) {
    before.push(call);
  }
  return before;
}

function fieldMismatches(a: Item, b: Item, role: Mark["role"]): Mismatch[] {
  const byField = ({ marks }: Item) =>
    new Map(marks.filter((mark) => mark.role === role).map((mark) => [mark.field, mark]));
  const [ofA, ofB] = [byField(a), byField(b)];
  return [...new Set([...ofA.keys(), ...ofB.keys()])]
    .map((field) => ({ a: ofA.get(field), b: ofB.get(field) }))
    .filter((pair) => pair.a?.digest !== pair.b?.digest);
}

/** Sets each mark of A against the next one of B that has its field. */
function pairUp(onlyA: Mark[], onlyB: Mark[]): Mismatch[] {
  const left = [...onlyB];
  const paired = onlyA.map((a) => {
    const index = left.findIndex((b) => b.field === a.field);
    return { a, b: index < 0 ? undefined : left.splice(index, 1)[0] };
  });
  return [...paired, ...left.map((b) => ({ b }))];
}

function isSameMark(one: Mark, other: Mark): boolean {
  return one.digest === other.digest && one.field === other.field;
}

function echoesBySource({ items }: Side): Map<number, Mark[]> {
  const echoes = new Map<number, Mark[]>();
  for (const mark of items.flatMap(({ marks }) => marks)) {
    if (mark.source === undefined) continue;
    listIn(echoes, mark.source).push(mark);
  }
  return echoes;
}

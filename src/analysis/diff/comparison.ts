import { listIn } from "../../base/lists.ts";
import type { FactDigest, Item, Side } from "./side.ts";

/** Two digests that should be equal and are not. One is missing if only the other run has the field. */
export interface Mismatch {
  a?: FactDigest | undefined;
  b?: FactDigest | undefined;
}

/**
 * Finds what differs between paired items, given in A's order. A difference is reported where it enters the
 * run: a result that changed is not reported again in the request that passes it on, nor a changed list of
 * tools in each call that offers it.
 */
export class Comparison {
  readonly #a: Side;
  readonly #b: Side;
  readonly #repeatsA: Map<number, FactDigest[]>;
  readonly #repeatsB: Map<number, FactDigest[]>;
  readonly #reportedSetups = new Map<string, Mismatch>();

  constructor(a: Side, b: Side) {
    this.#a = a;
    this.#b = b;
    this.#repeatsA = repeatsBySource(a);
    this.#repeatsB = repeatsBySource(b);
  }

  /** `carried` holds the earlier reports of the differences in setup that these items still have. */
  compare(a: Item, b: Item): { mismatches: Mismatch[]; carried: Mismatch[] } {
    const [setup, carried]: [Mismatch[], Mismatch[]] = [[], []];
    for (const mismatch of fieldMismatches(a, b, "setup")) {
      const first = this.#firstReportOf(mismatch);
      (first === mismatch ? setup : carried).push(first);
    }
    const messages = pairUp(
      this.#unmatchedMessages(a, this.#a, b, this.#b, this.#repeatsB),
      this.#unmatchedMessages(b, this.#b, a, this.#a, this.#repeatsA),
    );
    const own = [...fieldMismatches(a, b, "input"), ...fieldMismatches(a, b, "output")];
    return { mismatches: [...setup, ...(messages.length > 0 ? messages : reordered(a, b)), ...own], carried };
  }

  /** The new messages in `item`'s request that the other run does not send. */
  #unmatchedMessages(
    item: Item,
    side: Side,
    other: Item,
    otherSide: Side,
    otherRepeats: Map<number, FactDigest[]>,
  ): FactDigest[] {
    // A call that only one run makes may be the first to carry a message that both runs send.
    const otherMessages = [other, ...unpairedBefore(other, otherSide)]
      .flatMap(({ digests }) => digests)
      .filter(({ role }) => role === "message" || role === "repeat");
    const takeMatch = (fact: FactDigest) => {
      const index = otherMessages.findIndex((one) => isSameDigest(one, fact));
      return index >= 0 && otherMessages.splice(index, 1).length > 0;
    };
    return item.digests.filter((fact) => {
      if (fact.role === "message")
        return !takeMatch(fact) && !isResultOfUnpairedStep(fact, otherMessages, otherSide);
      if (fact.role !== "repeat") return false;
      const source = side.steps.get(fact.source ?? 0);
      if (takeMatch(fact) || !source?.partner || outputDiffers(source)) return false;
      return !otherRepeats.get(source.partner.n ?? 0)?.some((repeat) => isSameDigest(repeat, fact));
    });
  }

  #firstReportOf(mismatch: Mismatch): Mismatch {
    const { a, b } = mismatch;
    const key = `${(a ?? b)?.field} ${a?.digest} ${b?.digest}`;
    const first = this.#reportedSetups.get(key) ?? mismatch;
    this.#reportedSetups.set(key, first);
    return first;
  }
}

/** True for a tool result that has no step in its run but has one in the other, as when a hook skipped the call. */
function isResultOfUnpairedStep(fact: FactDigest, otherMessages: FactDigest[], otherSide: Side): boolean {
  if (fact.field !== "tool result") return false;
  const index = otherMessages.findIndex(
    ({ role, field, source }) =>
      role === "repeat" && field === fact.field && !otherSide.steps.get(source ?? 0)?.partner,
  );
  return index >= 0 && otherMessages.splice(index, 1).length > 0;
}

/** Detects the same messages in another order. Tool results are exempt, because parallel calls finish in any order. */
function reordered(a: Item, b: Item): Mismatch[] {
  const nonResults = ({ digests }: Item) =>
    digests.filter(({ role, field }) => role === "message" && field !== "tool result");
  const [ofA, ofB] = [nonResults(a), nonResults(b)];
  const keys = (digests: FactDigest[]) => digests.map(({ field, digest }) => field + digest);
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

function fieldMismatches(a: Item, b: Item, role: FactDigest["role"]): Mismatch[] {
  const byField = ({ digests }: Item) =>
    new Map(digests.filter((fact) => fact.role === role).map((fact) => [fact.field, fact]));
  const [ofA, ofB] = [byField(a), byField(b)];
  return [...new Set([...ofA.keys(), ...ofB.keys()])]
    .map((field) => ({ a: ofA.get(field), b: ofB.get(field) }))
    .filter((pair) => pair.a?.digest !== pair.b?.digest);
}

/** Pairs each digest of A with the next digest of B that has the same field. */
function pairUp(onlyA: FactDigest[], onlyB: FactDigest[]): Mismatch[] {
  const left = [...onlyB];
  const paired = onlyA.map((a) => {
    const index = left.findIndex((b) => b.field === a.field);
    return { a, b: index < 0 ? undefined : left.splice(index, 1)[0] };
  });
  return [...paired, ...left.map((b) => ({ b }))];
}

function isSameDigest(one: FactDigest, other: FactDigest): boolean {
  return one.digest === other.digest && one.field === other.field;
}

function repeatsBySource({ items }: Side): Map<number, FactDigest[]> {
  const repeats = new Map<number, FactDigest[]>();
  for (const fact of items.flatMap(({ digests }) => digests)) {
    if (fact.source === undefined) continue;
    listIn(repeats, fact.source).push(fact);
  }
  return repeats;
}

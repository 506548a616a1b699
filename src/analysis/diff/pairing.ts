import { listIn } from "../../base/lists.ts";
import { align, byFirst, gapsBetween, type Pair } from "../align.ts";
import type { Item, Mark, Side } from "./side.ts";

/** Ever looser ways to recognise an item in the other run. Each is tried on what the ones before left over. */
const LEVELS: { keyOf: (item: Item) => string; allowsMoves: boolean }[] = [
  // Conversations that run side by side may well take steps that look alike.
  { keyOf: (item) => item.thread + keyFrom(item, ["input", "said", "output"]), allowsMoves: true },
  { keyOf: (item) => keyFrom(item, ["input", "said", "output"]), allowsMoves: true },
  // A model call is best known by its reply, and any other step by what it was asked.
  { keyOf: (item) => keyFrom(item, item.kind === "model" ? ["output"] : ["input"]), allowsMoves: true },
  {
    keyOf: (item) => keyFrom(item, item.kind === "model" ? ["said", "echo"] : ["output"]),
    allowsMoves: false,
  },
  { keyOf: (item) => item.name, allowsMoves: false },
];

/** Sets `partner` on the items that are the same step in both runs. Sub-agents pair only with each other. */
export function pairRuns(a: Side, b: Side): void {
  const parents: [number | null, number | null][] = [[null, null]];
  for (const [parentA, parentB] of parents) {
    const siblings = a.children.get(parentA) ?? [];
    pairSiblings(siblings, b.children.get(parentB) ?? []);
    for (const { n, partner } of siblings) {
      if (n !== null && partner && a.children.has(n)) parents.push([n, partner.n]);
    }
  }
}

function pairSiblings(a: Item[], b: Item[]): void {
  let anchors: Pair[] = [];
  for (const { keyOf, allowsMoves } of LEVELS) {
    const found = [...gapsBetween(anchors, [a.length, b.length])].flatMap(({ from, to }) => {
      const [freeA, freeB] = [unpaired(a, from[0], to[0]), unpaired(b, from[1], to[1])];
      const pairs = align(
        freeA.map(({ item }) => keyOf(item)),
        freeB.map(({ item }) => keyOf(item)),
      );
      return pairs.map(([x, y]): Pair => [freeA[x]?.index ?? 0, freeB[y]?.index ?? 0]);
    });
    for (const [x, y] of found) join(a[x] as Item, b[y] as Item);
    anchors = anchors.concat(found).sort(byFirst);
    if (allowsMoves) pairMoved(a, b, keyOf);
  }
}

/** Which of two parallel steps comes first is chance, so one that only moved is no difference. */
function pairMoved(a: Item[], b: Item[], keyOf: (item: Item) => string): void {
  const free = new Map<string, Item[]>();
  for (const item of b.filter(({ partner }) => !partner).reverse()) {
    const key = keyOf(item);
    listIn(free, key).push(item);
  }
  for (const item of a) {
    const candidates = item.partner ? undefined : free.get(keyOf(item));
    const other = candidates?.at(-1);
    if (!other || !(item.isParallel || other.isParallel)) continue;
    candidates?.pop();
    join(item, other);
  }
}

function unpaired(items: Item[], from: number, to: number): { item: Item; index: number }[] {
  return items
    .slice(from, to)
    .flatMap((item, offset) => (item.partner ? [] : { item, index: from + offset }));
}

function join(a: Item, b: Item): void {
  a.partner = b;
  b.partner = a;
}

function keyFrom({ name, marks }: Item, roles: Mark["role"][]): string {
  const digests = marks.filter(({ role }) => roles.includes(role)).map(({ digest }) => digest);
  return `${name}\n${digests.join("")}`;
}

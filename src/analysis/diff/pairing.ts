import { listIn } from "../../base/lists.ts";
import { align, byFirst, gapsBetween, type Pair } from "../align.ts";
import type { FactDigest, Item, Side } from "./side.ts";

/** Keys that match an item in the other run, strictest first. Each is tried on the items that are still unpaired. */
const LEVELS: { keyOf: (item: Item) => string; allowsMoves: boolean }[] = [
  // Parallel conversations may have identical steps, so the first key includes the conversation.
  { keyOf: (item) => item.conversation + keyFrom(item, ["input", "message", "output"]), allowsMoves: true },
  { keyOf: (item) => keyFrom(item, ["input", "message", "output"]), allowsMoves: true },
  // A model call is identified best by its reply, and any other step by its input.
  { keyOf: (item) => keyFrom(item, item.kind === "model" ? ["output"] : ["input"]), allowsMoves: true },
  {
    keyOf: (item) => keyFrom(item, item.kind === "model" ? ["message", "repeat"] : ["output"]),
    allowsMoves: false,
  },
  { keyOf: (item) => item.name, allowsMoves: false },
];

/** Sets `partner` on the items that are the same step in both runs. Sub-agents pair only with each other. */
export function pairRuns(a: Side, b: Side): void {
  const parents: [number | null, number | null][] = [[null, null]];
  for (const [parentA, parentB] of parents) {
    const siblings = a.children.get(parentA) ?? [];
    const others = b.children.get(parentB) ?? [];
    pairSiblings(siblings, others);
    pairWithinTurns(siblings, others);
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
    // Model calls come before their tools, so each tool finds its asker's pairing settled.
    const joined = found.filter(([x, y]) => tryJoin(a[x] as Item, b[y] as Item));
    anchors = anchors.concat(joined).sort(byFirst);
    if (allowsMoves) pairMoved(a, b, keyOf);
  }
}

/** Pairs the tools that are left in each pair of turns, since a like call in another turn may have drawn them away. */
function pairWithinTurns(a: Item[], b: Item[]): void {
  const left = new Map<Item | undefined, Item[]>();
  for (const item of [...a, ...b]) if (item.asker && !item.partner) listIn(left, item.asker).push(item);
  for (const item of a) {
    const [own, others] = [left.get(item), left.get(item.partner)];
    if (own && others) pairSiblings(own, others);
  }
}

/** The order of parallel steps is arbitrary, so a step that only moved is not a difference. */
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
    if (tryJoin(item, other)) candidates?.pop();
  }
}

function unpaired(items: Item[], from: number, to: number): { item: Item; index: number }[] {
  return items
    .slice(from, to)
    .flatMap((item, offset) => (item.partner ? [] : { item, index: from + offset }));
}

/** Two tool steps pair only if the calls that asked for them do, and so pair those if they are still free. */
function tryJoin(a: Item, b: Item): boolean {
  if (a.partner || b.partner) return false;
  if (a.asker && b.asker && a.asker.partner !== b.asker) {
    if (a.asker.partner || b.asker.partner || a.asker.name !== b.asker.name) return false;
    join(a.asker, b.asker);
  }
  join(a, b);
  return true;
}

function join(a: Item, b: Item): void {
  a.partner = b;
  b.partner = a;
}

function keyFrom({ name, digests }: Item, roles: FactDigest["role"][]): string {
  const selected = digests.filter(({ role }) => roles.includes(role)).map(({ digest }) => digest);
  return `${name}\n${selected.join("")}`;
}

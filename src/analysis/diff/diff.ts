import { listIn } from "../../base/lists.ts";
import { withBlobs } from "../options.ts";
import { bodyValue } from "../request.ts";
import type { Difference, FieldChange, RunDiff, RunSummary } from "../types.ts";
import { sameJson } from "../values.ts";
import { Comparison, type Mismatch } from "./comparison.ts";
import { pairRuns } from "./pairing.ts";
import { type DiffInput, type FactDigest, type Item, readSide, readValues, type Side } from "./side.ts";

/** One row of the two runs side by side. */
interface Row {
  a?: Item | undefined;
  b?: Item | undefined;
  at: number;
  mismatches: Mismatch[];
  carried?: Mismatch[];
}

/** Aligns two runs and says how they differ, in time and memory linear in their tapes. Throws at damage. */
export function diffTapes(inputA: DiffInput, inputB: DiffInput): RunDiff {
  const ignoreFields = [inputA, inputB].flatMap(({ tape }) => tape.header.ignoreFields ?? []);
  const [a, b] = [readSide(inputA, ignoreFields), readSide(inputB, ignoreFields)];
  pairRuns(a, b);
  const rows = sideBySide(a, b);
  const differing = rows.filter((row) => changeOf(row) !== "same");
  const mismatches = differing.flatMap((row) => row.mismatches);
  readValues(
    inputA,
    a,
    mismatches.flatMap((mismatch) => mismatch.a ?? []),
  );
  readValues(
    inputB,
    b,
    mismatches.flatMap((mismatch) => mismatch.b ?? []),
  );

  const shown = ({ tape, options = {} }: DiffInput, fact: FactDigest) =>
    withBlobs(tape, fact.value ?? null, options);
  const differences = differing.map((row): Difference => {
    const { kind, label } = (row.a ?? row.b) as Item;
    const changes = row.mismatches.map((mismatch) => ({
      field: fieldOf(mismatch),
      ...(mismatch.a && { a: shown(inputA, mismatch.a) }),
      ...(mismatch.b && { b: shown(inputB, mismatch.b) }),
    }));
    return {
      change: changeOf(row) as Difference["change"],
      kind,
      label,
      ...numbersOf(row),
      at: row.at,
      changes,
    };
  });
  const ending = endingDifference(a, b);
  if (ending) differences.push(ending);
  const reportedIn = new Map(differing.flatMap((row, index) => row.mismatches.map((one) => [one, index])));
  const carriedBy = ({ carried = [] }: Row) =>
    carried.length > 0 && {
      carried: carried.map((mismatch) => ({
        index: reportedIn.get(mismatch) ?? 0,
        field: fieldOf(mismatch),
      })),
    };

  return {
    identical: differences.length === 0,
    firstDifference: firstDifference(differing, a) ?? ending?.at ?? null,
    a: a.summary,
    b: b.summary,
    delta: deltaOf(a.summary, b.summary),
    differences,
    alignment: rows
      .filter((row) => (row.a ?? row.b)?.n !== null)
      .map((row) => ({ ...numbersOf(row), change: changeOf(row), ...carriedBy(row) })),
  };
}

/** Rows are in A's order. An item that only B has goes just before the next item that both have. */
function sideBySide(a: Side, b: Side): Row[] {
  const addedAfter = new Map<Item | undefined, Row[]>();
  let reached: Item | undefined;
  for (const item of b.items) {
    if (item.partner && item.partner.order >= (reached?.order ?? 0)) reached = item.partner;
    if (item.partner) continue;
    const mismatches = ownFacts(item).map((fact) => ({ b: fact }));
    listIn(addedAfter, reached).push({ b: item, at: Math.floor(reached?.order ?? 0) + 1, mismatches });
  }

  const comparison = new Comparison(a, b);
  const stretches: Row[][] = [];
  let added = addedAfter.get(undefined) ?? [];
  for (const item of a.items) {
    const { partner } = item;
    const at = Math.ceil(item.order);
    if (partner) {
      stretches.push(added, [{ a: item, b: partner, at, ...comparison.compare(item, partner) }]);
      added = addedAfter.get(item) ?? [];
    } else {
      stretches.push([{ a: item, at, mismatches: ownFacts(item).map((fact) => ({ a: fact })) }]);
    }
  }
  return [...stretches, added].flat();
}

/** The fields that are shown for an item that only one run has. */
function ownFacts({ digests }: Item): FactDigest[] {
  return digests.filter(({ role }) => role === "input" || role === "output");
}

function changeOf({ a, b, mismatches }: Row): Difference["change"] | "same" {
  if (!a) return "added";
  if (!b) return "removed";
  return mismatches.length > 0 ? "changed" : "same";
}

function fieldOf({ a, b }: Mismatch): string {
  return (a ?? b)?.field ?? "";
}

function numbersOf({ a, b }: Row): { a: number | null; b: number | null } {
  return { a: a?.n ?? null, b: b?.n ?? null };
}

/** A sub-agent's result follows from its steps, so a difference among those steps counts as the first. */
function firstDifference(differing: Row[], { steps }: Side): number | undefined {
  const enclosing = new Set<Item>();
  for (const row of differing) {
    let step = row.a ? steps.get(row.a.parent ?? 0) : undefined;
    for (; step && !enclosing.has(step); step = steps.get(step.parent ?? 0)) enclosing.add(step);
  }
  const followsFromInside = ({ a, b, mismatches }: Row) =>
    a &&
    b &&
    enclosing.has(a) &&
    mismatches.every((mismatch) => (mismatch.a ?? mismatch.b)?.role === "output");
  return differing.find((row) => !followsFromInside(row))?.at;
}

function endingDifference(sideA: Side, sideB: Side): Difference | undefined {
  const [a, b] = [sideA.summary, sideB.summary];
  const changes: FieldChange[] = [];
  if (a.status !== b.status) changes.push({ field: "status", a: a.status, b: b.status });
  if (a.exitCode !== null && b.exitCode !== null && a.exitCode !== b.exitCode) {
    changes.push({ field: "exitCode", a: a.exitCode, b: b.exitCode });
  }
  const [filesA, filesB] = [sideA.outputFiles, sideB.outputFiles];
  if (filesA && filesB && filesA.join("\n") !== filesB.join("\n"))
    changes.push({ field: "files", a: filesA, b: filesB });
  changes.push(...responseChanges(sideA, sideB));
  if (changes.length === 0) return undefined;
  return { change: "changed", kind: "ending", label: "", a: null, b: null, at: a.stepCount + 1, changes };
}

function responseChanges(...sides: [Side, Side]): FieldChange[] {
  const [a, b] = sides.map(
    ({ response }) =>
      response && {
        status: response.status,
        body: bodyValue(response.body),
        aborted: response.aborted ?? false,
      },
  );
  return (["status", "body", "aborted"] as const)
    .filter((field) => !sameJson(a?.[field], b?.[field]))
    .map((field) => ({ field: `response.${field}`, ...(a && { a: a[field] }), ...(b && { b: b[field] }) }));
}

function deltaOf(a: RunSummary, b: RunSummary): RunDiff["delta"] {
  const less = (name: "inputTokens" | "outputTokens" | "costUsd") => {
    const [from, to] = [a.totals[name], b.totals[name]];
    const unknown = name === "costUsd" ? "unpricedCalls" : "uncountedCalls";
    return from === null || to === null || a.totals[unknown] + b.totals[unknown] > 0 ? null : to - from;
  };
  return {
    inputTokens: less("inputTokens"),
    outputTokens: less("outputTokens"),
    costUsd: less("costUsd"),
    durationMs: b.durationMs - a.durationMs,
  };
}

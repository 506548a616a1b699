import type { Context } from "hono";
import { diffTapes } from "../../inspect/diff/diff.ts";
import type { RunDiff } from "../../inspect/types.ts";
import type { DiffLine, DiffView } from "../api-types.ts";
import type { AppEnv } from "../backend.ts";
import { HttpError } from "../http-error.ts";
import { runsOf } from "../open-runs.ts";
import { perBackend } from "../per-backend.ts";
import { param, route } from "../route.ts";
import * as schemas from "../schemas.ts";

const KEPT_DIFFS = 2;

/** A page asks for one difference after another, so the latest diffs are kept. */
const recentDiffs = perBackend(() => new Map<string, RunDiff>());

export const diffRoutes = [
  route({
    method: "get",
    path: "/api/diffs/:a/:b",
    summary: "Two runs aligned step by step",
    reply: schemas.diffView,
    async handle(c): Promise<DiffView> {
      const diff = await diffOf(c);
      const { identical, firstDifference, a, b, delta } = diff;
      return { identical, firstDifference, a, b, delta, lines: linesOf(diff) };
    },
  }),
  route({
    method: "get",
    path: "/api/diffs/:a/:b/:index",
    summary: "The values on each side of one difference",
    reply: schemas.difference,
    async handle(c) {
      const difference = (await diffOf(c)).differences[Number(param(c, "index"))];
      if (!difference) throw new HttpError(404, "not_found", "These runs have no such difference");
      return difference;
    },
  }),
];

async function diffOf(c: Context<AppEnv>): Promise<RunDiff> {
  const runs = runsOf(c.var.backend);
  const [idA, idB] = [param(c, "a"), param(c, "b")];
  const [a, b] = [await runs.get(idA), await runs.get(idB)];
  const recent = recentDiffs(c.var.backend);
  const key = JSON.stringify([idA, a.state, idB, b.state]);
  const diff = recent.get(key) ?? diffTapes(a, b);
  recent.set(key, diff);
  for (const oldest of [...recent.keys()].slice(0, -KEPT_DIFFS)) recent.delete(oldest);
  return diff;
}

/** The aligned steps, with the differences that are not steps, such as decisions, in their places between. */
function linesOf({ alignment, differences }: RunDiff): DiffLine[] {
  const differing: Required<DiffLine>[] = differences.map(
    ({ a, b, change, kind, label, at, changes }, index) => ({
      a,
      b,
      difference: { index, change, kind, label, at, fields: [...new Set(changes.map(({ field }) => field))] },
    }),
  );
  const lines: DiffLine[] = [];
  let next = 0;
  for (const { a, b, change } of alignment) {
    for (let line = differing[next]; line; line = differing[++next]) {
      const isStep = line.a !== null || line.b !== null;
      if (isStep || (change === "same" && line.difference.at > (a ?? 0))) break;
      lines.push(line);
    }
    lines.push((change !== "same" && differing[next++]) || { a, b });
  }
  return lines.concat(differing.slice(next));
}

import { comparisonsOf } from "../comparisons.ts";
import { HttpError } from "../http-error.ts";
import { param, route } from "../route.ts";
import * as schemas from "../schemas.ts";

export const diffRoutes = [
  route({
    method: "get",
    path: "/api/diffs/:a/:b",
    summary: "Two runs aligned step by step",
    reply: schemas.diffView,
    handle: (c) => comparisonsOf(c.var.backend).view(param(c, "a"), param(c, "b")),
  }),
  route({
    method: "get",
    path: "/api/diffs/:a/:b/:index",
    summary: "The values on each side of one difference",
    reply: schemas.difference,
    async handle(c) {
      const index = Number(param(c, "index"));
      const difference = await comparisonsOf(c.var.backend).difference(param(c, "a"), param(c, "b"), index);
      if (!difference) throw new HttpError(404, "not_found", "These runs have no such difference");
      return difference;
    },
  }),
];

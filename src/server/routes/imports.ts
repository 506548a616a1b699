import { createRoute, z } from "@hono/zod-openapi";
import { BINARY, createApi, jsonReply, rawBody } from "../openapi.ts";
import { bodyChunks } from "../request-body.ts";
import * as schemas from "../schemas.ts";

export const importRoutes = createApi();

importRoutes.openapi(
  createRoute({
    method: "post",
    path: "/api/imports",
    summary: "Import the runs in a file, sent as the body",
    request: {
      query: z.object({
        name: z
          .string()
          .max(255)
          .default("upload")
          .describe("The file's name in messages. Never used as a path"),
      }),
      body: rawBody(BINARY),
    },
    responses: jsonReply(schemas.imported),
  }),
  async (c) => {
    const { project, limits } = c.var;
    const upload = { name: c.req.valid("query").name, data: bodyChunks(c, limits.importBytes) };
    return c.json(await project.importFile(upload, limits.importBytes), 200);
  },
);

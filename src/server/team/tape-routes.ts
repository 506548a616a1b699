import { promisify } from "node:util";
import { gzip } from "node:zlib";
import type { Context } from "hono";
import { z } from "zod";
import { RetakeError } from "../../base/errors.ts";
import { isRunId } from "../../base/ids.ts";
import type { Json } from "../../base/json.ts";
import { withLinkedRuns } from "../../storage/catalog/pages.ts";
import type { RunFilter } from "../../storage/catalog/types.ts";
import { type Archive, type RemoteTape, STAGES } from "../../storage/remote/protocol.ts";
import { bufferSource } from "../../tape/bytes.ts";
import { isGzip } from "../../tape/members.ts";
import { Tape } from "../../tape/tape.ts";
import type { AppEnv } from "../backend.ts";
import { HttpError } from "../http-error.ts";
import { readBody } from "../request-body.ts";
import { param, type Route, route } from "../route.ts";
import type { Metrics } from "./metrics.ts";
import type { Project } from "./storage.ts";

const BYTES = "application/octet-stream";
const SUGGESTIONS = 5;

const count = z.coerce.number().int().min(0);
const sidecar = z.record(z.string(), z.custom<Json>());
const remoteTape = z.object({
  id: z.string(),
  size: z.number().describe("Of the plain tape, in bytes"),
  checksum: z.number().describe("Their CRC-32"),
  stage: z.enum(STAGES),
  sidecar,
});

/** What `retake push`, `retake pull` and background shipping call. */
export function tapeRoutes(projectOf: (c: Context<AppEnv>) => Project, metrics: Metrics): Route[] {
  const held = (c: Context<AppEnv>) => heldTape(projectOf(c).archive, param(c, "id"));
  return [
    route({
      method: "get",
      path: "/api/tapes",
      summary: "The id of a run, and then those of the runs it started",
      query: z.object({ run: z.string().min(1).describe("An id, a unique prefix, a name or `last`") }),
      reply: z.object({ ids: z.array(z.string()) }),
      async handle(c, { query }) {
        const project = projectOf(c);
        return { ids: await withLinkedRuns(project.backend.catalog, [await findRun(project, query.run)]) };
      },
    }),
    route({
      method: "get",
      path: "/api/tapes/:id",
      summary: "How much of a tape the server holds",
      reply: remoteTape,
      handle: held,
    }),
    route({
      method: "get",
      path: "/api/tapes/:id/bytes",
      summary: "A few megabytes of a plain tape, from an offset on",
      query: z.object({ offset: count.default(0) }),
      reply: [BYTES],
      async handle(c, { query }) {
        const bytes = await projectOf(c).archive.read((await held(c)).id, query.offset);
        c.header("Content-Type", BYTES);
        if (!c.req.header("Accept-Encoding")?.includes("gzip")) return c.body(new Uint8Array(bytes));
        c.header("Content-Encoding", "gzip");
        return c.body(new Uint8Array(await promisify(gzip)(bytes, { level: 1 })));
      },
    }),
    route({
      method: "post",
      path: "/api/tapes/:id/bytes",
      summary: "Add to a plain tape. 412 unless the server holds just `offset` bytes with that checksum",
      query: z.object({ offset: count, checksum: count.max(2 ** 32 - 1), stage: z.enum(STAGES) }),
      body: [BYTES],
      reply: remoteTape,
      async handle(c, { query: { offset, checksum, stage } }) {
        const id = param(c, "id");
        if (!isRunId(id)) throw new HttpError(400, "bad_input", `${JSON.stringify(id)} is not a run id`);
        const bytes = await readBody(c);
        if (offset === 0) checkStart(bytes);
        const tape = await projectOf(c).archive.append(id, { size: offset, checksum }, bytes, stage);
        if (!tape) throw new HttpError(412, "moved_on", `The server's tape of run ${id} does not end there`);
        metrics.tapeBytes += bytes.length;
        return tape;
      },
    }),
    route({
      method: "post",
      path: "/api/tapes/:id/sidecar",
      summary: "Set fields of what was learned about a run later, such as its tags",
      body: sidecar,
      reply: remoteTape,
      async handle(c, { body }) {
        await projectOf(c).archive.updateSidecar((await held(c)).id, body);
        return held(c);
      },
    }),
    route({
      method: "delete",
      path: "/api/tapes/:id",
      summary: "Remove a run",
      reply: remoteTape,
      async handle(c) {
        const tape = await held(c);
        await projectOf(c).archive.remove(tape.id);
        return tape;
      },
    }),
  ];
}

async function heldTape(archive: Archive, id: string): Promise<RemoteTape> {
  const tape = isRunId(id) ? await archive.state(id) : undefined;
  if (tape) return tape;
  throw unknownRun(id);
}

/** As on the command line: an id, `last`, a name (its newest run), or a unique prefix of an id. */
async function findRun({ archive, backend }: Project, run: string): Promise<string> {
  const ids = async (filter: RunFilter, limit: number) =>
    (await backend.catalog.runs({ ...filter, limit })).runs.map(({ id }) => id);
  if (isRunId(run) && (await archive.state(run))) return run;
  const [named] = await ids({ startedBy: null, name: run === "last" ? undefined : run }, 1);
  if (named) return named;

  const matches = isRunId(run) ? await ids({ idPrefix: run }, SUGGESTIONS) : [];
  if (matches.length > 1) {
    const hint = `Give more of it: ${matches.join(", ")}`;
    throw new RetakeError("unknown_run", `"${run}" is the start of several run ids`, { hint });
  }
  if (matches[0]) return matches[0];
  throw unknownRun(run);
}

function unknownRun(run: string): RetakeError {
  return new RetakeError("unknown_run", `There is no run "${run}" in this key's project`, {
    hint: "It may not have been pushed yet, or may belong to another project.",
  });
}

/** Only the header is checked. Damage further on is kept as it is, and reported by whatever reads the tape. */
function checkStart(bytes: Buffer): void {
  if (isGzip(bytes) || !bytes.includes("\n")) {
    throw new HttpError(
      400,
      "bad_input",
      "A tape is sent as plain lines, and its first piece holds its whole header",
    );
  }
  new Tape(bufferSource(bytes), "The request's body").close();
}

import { type Context, Hono, type MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { readWebFile, WEB_FILES, type WebFile } from "../interop/html/web-files.ts";
import { LIMITS } from "../interop/input/limits.ts";
import type { AppEnv, Backend } from "./backend.ts";
import { comparisonsOf } from "./comparisons.ts";
import { asHttpError, errorResponse, HttpError } from "./http-error.ts";
import { jobsOf } from "./jobs.ts";
import { runsOf } from "./open-runs.ts";
import { openApiDocument } from "./openapi.ts";
import { answer, type Route, route } from "./route.ts";
import { catalogRoutes } from "./routes/catalog.ts";
import { diffRoutes } from "./routes/diffs.ts";
import { eventRoutes } from "./routes/events.ts";
import { jobRoutes } from "./routes/jobs.ts";
import { otlpErrorResponse, otlpRoutes } from "./routes/otlp.ts";
import { runRoutes } from "./routes/runs.ts";
import { securityHeaders } from "./security.ts";

/** As the OTLP specification recommends. */
export const MAX_BODY_BYTES = 64 * 1024 ** 2;
const PAGES = ["/", "/runs", "/runs/:id", "/compare/:a/:b", "/overview"];

export interface AppOptions {
  /** Refuses the request, or sets its `backend` and `session`. */
  guard: MiddlewareHandler<AppEnv>;
  /** Served and described beside the app's own. */
  routes?: Route[];
  /** For every body. Without it, an import may be as large as on the command line. */
  maxBodyBytes?: number | undefined;
  /** Told of our own faults, of which a client learns no detail. */
  onFault?(error: unknown): void;
}

const ROUTES: Route[] = [
  ...catalogRoutes,
  ...runRoutes,
  ...diffRoutes,
  ...eventRoutes,
  ...jobRoutes,
  ...otlpRoutes,
];

/** The API, the OTLP intake and the web app, over whatever backend the guard picks for each request. */
export function createApp({
  guard,
  routes: added = [],
  maxBodyBytes,
  onFault = console.error,
}: AppOptions): Hono<AppEnv> {
  const app = new Hono<AppEnv>();
  const routes: Route[] = [
    ...ROUTES,
    ...added,
    route({
      method: "get",
      path: "/api/openapi.json",
      summary: "This description",
      reply: z.custom<object>().meta({ type: "object" }),
      handle: async () => openApiDocument(routes),
    }),
  ];
  const limits = {
    bodyBytes: maxBodyBytes ?? MAX_BODY_BYTES,
    importBytes: maxBodyBytes ?? LIMITS.expandedBytes,
  };

  app.use(securityHeaders, guard, (c, next) => {
    c.set("limits", limits);
    return next();
  });
  for (const route of routes) app.on(route.method, route.path, (c) => answer(c, route));
  app.on("get", PAGES, (c) => webFile(c, "index.html"));
  for (const name of Object.keys(WEB_FILES) as WebFile[]) app.get(`/${name}`, (c) => webFile(c, name));

  app.notFound((c) => {
    const methods = routes
      .filter(({ path }) => new RegExp(`^${path.replace(/:\w+/g, "[^/]+")}$`).test(c.req.path))
      .map(({ method }) => method.toUpperCase());
    if (methods.length === 0)
      return fail(c, new HttpError(404, "not_found", `There is nothing at ${c.req.path}`));
    c.header("Allow", methods.join(", "));
    return fail(c, new HttpError(405, "bad_usage", `${c.req.path} takes ${methods.join(" or ")}`));
  });
  app.onError((error, c) => {
    if (error instanceof HTTPException) return error.getResponse();
    const known = asHttpError(error);
    if (!known && !c.req.raw.signal.aborted) onFault(error);
    return fail(
      c,
      known ?? new HttpError(500, "own_fault", "Retake failed", "The server's output has the details."),
    );
  });
  return app;
}

/** Closes what the routes have kept open for a backend. */
export async function releaseBackend(backend: Backend): Promise<void> {
  await Promise.all([jobsOf(backend).stopAll(), comparisonsOf(backend).close()]);
  runsOf(backend).closeAll();
}

function fail(c: Context, error: HttpError): Response {
  if (error.status === 503) c.header("Retry-After", "1");
  return c.req.path.startsWith("/v1/") ? otlpErrorResponse(c, error) : errorResponse(c, error);
}

function webFile(c: Context, name: WebFile): Response {
  const { text, etag } = readWebFile(name);
  const headers = { "Content-Type": WEB_FILES[name], "Cache-Control": "private, no-cache", ETag: etag };
  return c.req.header("If-None-Match") === etag ? c.body(null, 304, headers) : c.body(text, 200, headers);
}

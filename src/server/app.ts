import { createRoute, z } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import { readWebFile, WEB_FILES, type WebFile } from "../interop/html/web-files.ts";
import { LIMITS } from "../interop/input/limits.ts";
import type { AppEnv } from "./env.ts";
import { asHttpError, errorResponse, HttpError } from "./http-error.ts";
import { type Api, createApi, jsonReply, openApiDocument } from "./openapi.ts";
import { catalogRoutes } from "./routes/catalog.ts";
import { curationRoutes } from "./routes/curation.ts";
import { diffRoutes } from "./routes/diffs.ts";
import { eventRoutes } from "./routes/events.ts";
import { fileRoutes } from "./routes/files.ts";
import { importRoutes } from "./routes/imports.ts";
import { jobRoutes } from "./routes/jobs.ts";
import { otlpErrorResponse, otlpRoutes } from "./routes/otlp.ts";
import { runRoutes } from "./routes/runs.ts";
import * as schemas from "./schemas.ts";
import { securityHeaders } from "./security.ts";

/** As the OTLP specification recommends. */
export const MAX_BODY_BYTES = 64 * 1024 ** 2;
const PAGES = ["/", "/runs", "/runs/:id", "/compare/:a/:b", "/overview"];

const ROUTES = [
  catalogRoutes,
  curationRoutes,
  fileRoutes,
  importRoutes,
  runRoutes,
  diffRoutes,
  eventRoutes,
  jobRoutes,
  otlpRoutes,
];

const callerRoute = createRoute({
  method: "get",
  path: "/api/session",
  summary: "What the caller may do",
  responses: jsonReply(schemas.caller),
});

const documentRoute = createRoute({
  method: "get",
  path: "/api/openapi.json",
  summary: "This description",
  responses: jsonReply(z.object({})),
});

export interface AppOptions {
  /** Refuses the request, or sets its `project` and `caller`. */
  guard: MiddlewareHandler<AppEnv>;
  /** More routes to serve and describe. */
  routes?: Api[];
  /** The limit for every body. Without it, an import may be as large as on the command line. */
  maxBodyBytes?: number | undefined;
  /** Called with unexpected errors, whose details are not sent to the client. */
  onFault?(error: unknown): void;
}

/** The API, the OTLP intake and the web app, over the project that the guard picks for each request. */
export function createApp({ guard, routes = [], maxBodyBytes, onFault = console.error }: AppOptions): Api {
  const app = createApi();
  const limits = {
    bodyBytes: maxBodyBytes ?? MAX_BODY_BYTES,
    importBytes: maxBodyBytes ?? LIMITS.expandedBytes,
  };

  app.use(securityHeaders, guard, (c, next) => {
    c.set("limits", limits);
    return next();
  });
  app.openapi(callerRoute, (c) => c.json(c.var.caller, 200));
  for (const group of [...ROUTES, ...routes]) app.route("/", group);
  app.openapi(documentRoute, (c) => c.json(openApiDocument(app), 200));
  app.on("get", PAGES, (c) => webFile(c, "index.html"));
  for (const name of Object.keys(WEB_FILES) as WebFile[]) app.get(`/${name}`, (c) => webFile(c, name));

  app.notFound((c) => {
    const methods = methodsAt(app, c.req.path);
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

function methodsAt({ routes }: Api, path: string): string[] {
  const methods = routes
    .filter(
      (route) => route.method !== "ALL" && new RegExp(`^${route.path.replace(/:\w+/g, "[^/]+")}$`).test(path),
    )
    .map(({ method }) => method);
  return [...new Set(methods)];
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

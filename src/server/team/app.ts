import type { Context, MiddlewareHandler } from "hono";
import { every, except } from "hono/combine";
import { routePath } from "hono/route";
import { createApp, MAX_BODY_BYTES, releaseBackend } from "../app.ts";
import type { AppEnv } from "../backend.ts";
import { HttpError } from "../http-error.ts";
import { sameOriginOnly } from "../security.ts";
import { addSessionRoutes, askForKey, grantOf } from "./access.ts";
import type { Grant, Keys } from "./keys.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { RateLimit } from "./rate-limit.ts";
import type { Project, Storage } from "./storage.ts";
import { tapeRoutes } from "./tape-routes.ts";

const OPEN_PATHS = ["/healthz", "/sign-in"];

export interface TeamAppOptions {
  keys: Keys;
  storage: Storage;
  log: Log;
  metrics: Metrics;
  maxBodyBytes: number | undefined;
  requestsPerSecond: number;
  /** Throws where this replica should be sent nothing. */
  checkHealth(): Promise<void>;
  isStopping(): boolean;
}

/** What the guard learned of a request, for its line in the log. */
interface Visit {
  route: string;
  grant?: Grant | undefined;
}

/** The app of `retake ui` behind access keys, with the routes that only a team server has. */
export function createTeamApp(options: TeamAppOptions) {
  const { keys, storage, log, metrics } = options;
  const rateLimit = new RateLimit(options.requestsPerSecond);
  const visits = new WeakMap<Request, Visit>();
  const projects = new Map<string, Project>();

  function projectOf(c: Context<AppEnv>): Project {
    const name = c.var.session.label;
    const project = projects.get(name) ?? counted(storage.project(name), metrics);
    projects.set(name, project);
    return project;
  }

  const admit: MiddlewareHandler<AppEnv> = (c, next) => {
    visits.set(c.req.raw, { route: routePath(c, -1) });
    if (options.isStopping()) throw new HttpError(503, "unavailable", "This server is shutting down");
    return next();
  };

  const requireKey: MiddlewareHandler<AppEnv> = async (c, next) => {
    const grant = await grantOf(c, keys);
    if (!grant) return askForKey(c);
    visits.set(c.req.raw, { route: routePath(c, -1), grant });

    const waitSeconds = rateLimit.take(grant.id);
    if (waitSeconds > 0) {
      c.header("Retry-After", String(waitSeconds));
      throw new HttpError(429, "too_fast", `A key may make ${options.requestsPerSecond} requests a second`);
    }
    const canWrite = grant.role === "write";
    const onlyReads = c.req.method === "GET" || c.req.method === "HEAD" || c.req.path === "/sign-out";
    if (!canWrite && !onlyReads) {
      throw new HttpError(
        403,
        "read_only",
        "This key may only read",
        "Ask for one made with `--role write`.",
      );
    }
    c.set("session", { label: grant.project, canWrite, isSignedIn: true });
    c.set("backend", projectOf(c).backend);
    return next();
  };

  const app = createApp({
    guard: every(
      admit,
      sameOriginOnly,
      except((c) => OPEN_PATHS.includes(c.req.path), requireKey),
    ),
    routes: tapeRoutes(projectOf, metrics),
    maxBodyBytes: options.maxBodyBytes ?? MAX_BODY_BYTES,
    onFault: (error) => log.fault("a request failed", error),
  });
  addSessionRoutes(app, keys);
  app.get("/healthz", async (c) => {
    await options.checkHealth();
    return c.text("ok\n");
  });
  app.get("/metrics", async (c) =>
    c.text(metrics.text(await storage.backlog()), 200, { "Content-Type": "text/plain; version=0.0.4" }),
  );

  return {
    async fetch(request: Request): Promise<Response> {
      const started = performance.now();
      const response = await app.fetch(request);
      const ms = Math.round(performance.now() - started);
      const { route = "/*", grant } = visits.get(request) ?? {};
      const { method } = request;
      const { status } = response;
      metrics.noteRequest(method, route, status, ms / 1000);
      if (route !== "/healthz" || !response.ok) {
        log.info("request", { method, route, status, ms, project: grant?.project, keyId: grant?.id });
      }
      return response;
    },
    async close(): Promise<void> {
      for (const { backend } of projects.values()) await releaseBackend(backend);
    },
  };
}

function counted({ backend, archive }: Project, metrics: Metrics): Project {
  const ingest: typeof backend.ingest = async (spans) => {
    await backend.ingest(spans);
    metrics.spans += spans.length;
  };
  return { archive, backend: { ...backend, ingest } };
}

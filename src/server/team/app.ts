import type { MiddlewareHandler } from "hono";
import { every, except } from "hono/combine";
import { routePath } from "hono/route";
import type { Team } from "../../services/project/team.ts";
import type { Grant } from "../../storage/sql/keys.ts";
import { createApp, MAX_BODY_BYTES } from "../app.ts";
import type { AppEnv } from "../env.ts";
import { HttpError } from "../http-error.ts";
import { sameOriginOnly } from "../security.ts";
import { addSignInRoutes, askForKey, grantOf } from "./access.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { RateLimit } from "./rate-limit.ts";
import { tapeRoutes } from "./tape-routes.ts";

const OPEN_PATHS = ["/healthz", "/sign-in"];

export interface TeamAppOptions {
  team: Team;
  log: Log;
  metrics: Metrics;
  maxBodyBytes: number | undefined;
  requestsPerSecond: number;
  isStopping(): boolean;
}

/** What the guard found out about a request, for the log. */
interface RequestInfo {
  route: string;
  grant?: Grant | undefined;
}

/** The app of `retake ui` behind access keys, with the routes that only a team server has. */
export function createTeamApp(options: TeamAppOptions) {
  const { team, log, metrics } = options;
  const { keys, projects } = team;
  const rateLimit = new RateLimit(options.requestsPerSecond);
  const requests = new WeakMap<Request, RequestInfo>();

  const refuseWhileStopping: MiddlewareHandler<AppEnv> = (c, next) => {
    requests.set(c.req.raw, { route: routePath(c, -1) });
    if (options.isStopping()) throw new HttpError(503, "unavailable", "This server is shutting down");
    return next();
  };

  const requireKey: MiddlewareHandler<AppEnv> = async (c, next) => {
    const grant = await grantOf(c, keys);
    if (!grant) return askForKey(c);
    requests.set(c.req.raw, { route: routePath(c, -1), grant });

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
    c.set("caller", { label: grant.project, canWrite, isSignedIn: true });
    c.set("project", projects.get(grant.project));
    return next();
  };

  const app = createApp({
    guard: every(
      refuseWhileStopping,
      sameOriginOnly,
      except((c) => OPEN_PATHS.includes(c.req.path), requireKey),
    ),
    routes: [tapeRoutes(metrics)],
    maxBodyBytes: options.maxBodyBytes ?? MAX_BODY_BYTES,
    onFault: (error) => log.fault("a request failed", error),
  });
  addSignInRoutes(app, keys);
  app.get("/healthz", async (c) => {
    await team.checkHealth();
    return c.text("ok\n");
  });
  app.get("/metrics", async (c) =>
    c.text(await metrics.text(await projects.backlog()), 200, {
      "Content-Type": "text/plain; version=0.0.4",
    }),
  );

  return {
    async fetch(request: Request): Promise<Response> {
      const started = performance.now();
      const response = await app.fetch(request);
      const ms = Math.round(performance.now() - started);
      const { route = "/*", grant } = requests.get(request) ?? {};
      const { method } = request;
      const { status } = response;
      metrics.noteRequest(method, route, status, ms / 1000);
      if (route !== "/healthz" || !response.ok) {
        log.info("request", { method, route, status, ms, project: grant?.project, keyId: grant?.id });
      }
      return response;
    },
  };
}

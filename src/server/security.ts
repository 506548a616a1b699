import { createHash, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { HttpError } from "./http-error.ts";

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

const SECURITY_HEADERS = {
  "Content-Security-Policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data: blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
  "X-DNS-Prefetch-Control": "off",
  "Cache-Control": "no-store",
};

/** Set before the route runs, so that refusals carry them too and a route may allow caching. */
export const securityHeaders: MiddlewareHandler = (c, next) => {
  for (const [name, value] of Object.entries(SECURITY_HEADERS)) c.header(name, value);
  return next();
};

/**
 * Prevents DNS rebinding: a page whose host name resolves to 127.0.0.1 still sends that name.
 * Any port is allowed, for SSH tunnels.
 */
export const loopbackHostOnly: MiddlewareHandler = (c, next) => {
  if (LOOPBACK_HOST.test(hostOf(c))) return next();
  const hint = "Use the address that `retake ui` printed.";
  throw new HttpError(403, "wrong_host", "This server answers only to 127.0.0.1 and localhost", hint);
};

/** Refuses what a browser sends on behalf of another site. Other clients send neither header, and are allowed. */
export const sameOriginOnly: MiddlewareHandler = (c, next) => {
  const origin = c.req.header("Origin");
  const site = c.req.header("Sec-Fetch-Site") ?? "none";
  const isOwnOrigin = origin === undefined || (URL.canParse(origin) && new URL(origin).host === hostOf(c));
  // A link from another page may open the app, which holds no data until it calls the API itself.
  const opensApp = isRead(c) && c.req.header("Sec-Fetch-Dest") === "document" && !isApi(c);
  if (isOwnOrigin && (site === "none" || site === "same-origin" || opensApp)) return next();
  throw new HttpError(403, "wrong_origin", "Other web pages may not use this server");
};

/**
 * Keeps other users of the machine out of the API. The web app's own files hold no data. OTLP exporters cannot learn
 * the token, so the intake relies on the other checks and on content types that no form can send.
 */
export function requireToken(token: string): MiddlewareHandler {
  const expected = digest(token);
  return (c, next) => {
    if (!isApi(c) || timingSafeEqual(digest(bearerOf(c) ?? ""), expected)) return next();
    c.header("WWW-Authenticate", 'Bearer realm="retake"');
    throw new HttpError(
      401,
      "bad_token",
      "The request lacks this server's token, which is new at each start",
      "Open the link that `retake ui` printed. A program sends that link's token as `Authorization: Bearer TOKEN`.",
    );
  };
}

/** The token or key in the request's `Authorization` header. */
export function bearerOf(c: Context): string | undefined {
  return /^Bearer +(\S+)$/i.exec(c.req.header("Authorization") ?? "")?.[1];
}

function hostOf(c: Context): string {
  return c.req.header("Host") ?? new URL(c.req.url).host;
}

function isRead(c: Context): boolean {
  return c.req.method === "GET" || c.req.method === "HEAD";
}

function isApi(c: Context): boolean {
  return c.req.path.startsWith("/api/");
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

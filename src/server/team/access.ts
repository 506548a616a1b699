import type { Context, Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import type { AppEnv } from "../backend.ts";
import { HttpError } from "../http-error.ts";
import { wholeBody } from "../request-body.ts";
import { type Grant, type Keys, SESSION_SECONDS } from "./keys.ts";
import { signInPage } from "./sign-in-page.ts";

const COOKIE = "retake_session";
const MAX_FORM_BYTES = 16 * 1024;
/** A path on this server. Browsers read `//host` and `/\host` as other sites. */
const OWN_PATH = /^\/(?![/\\])[\x21-\x7e]*$/;

/** What the request's key or session allows. `undefined` where it has neither, or one that is unknown or revoked. */
export async function grantOf(c: Context, keys: Keys): Promise<Grant | undefined> {
  const header = c.req.header("Authorization");
  if (header !== undefined) {
    const key = /^Bearer +(\S+)$/i.exec(header)?.[1];
    return key === undefined ? undefined : keys.grantOfKey(key);
  }
  const token = getCookie(c, COOKIE);
  return token === undefined ? undefined : keys.grantOfSession(token);
}

/** Sends a person to the sign-in page, and tells a program what to send. */
export function askForKey(c: Context): Response {
  const { pathname, search } = new URL(c.req.url);
  const isPage = c.req.method === "GET" && c.req.header("Accept")?.includes("text/html");
  if (isPage && !pathname.startsWith("/api/")) {
    return c.redirect(`/sign-in?${new URLSearchParams({ next: pathname + search })}`);
  }
  c.header("WWW-Authenticate", 'Bearer realm="retake"');
  const hint = "Send one as `Authorization: Bearer KEY`, or set RETAKE_KEY. `retake keys create` makes them.";
  throw new HttpError(401, "no_key", "The access key is missing, unknown or revoked", hint);
}

export function addSessionRoutes(app: Hono<AppEnv>, keys: Keys): void {
  app.get("/sign-in", (c) => signInPage(c, { next: ownPath(c.req.query("next")) }));

  app.post("/sign-in", async (c) => {
    const form = new URLSearchParams(String(await wholeBody(c, MAX_FORM_BYTES)));
    const next = ownPath(form.get("next"));
    const grant = await keys.grantOfKey(form.get("key")?.trim() ?? "");
    if (!grant) return signInPage(c, { next, error: "That key is unknown, or has been revoked." });
    setCookie(c, COOKIE, await keys.openSession(grant), {
      httpOnly: true,
      // Lax, so that a colleague's link opens signed in. What other sites ask for is refused by its origin.
      sameSite: "Lax",
      secure: c.req.header("Origin")?.startsWith("https:") || c.req.header("X-Forwarded-Proto") === "https",
      maxAge: SESSION_SECONDS,
    });
    return c.redirect(next, 303);
  });

  app.post("/sign-out", async (c) => {
    const token = deleteCookie(c, COOKIE);
    if (token !== undefined) await keys.closeSession(token);
    return c.body(null, 204);
  });
}

function ownPath(path: string | null | undefined): string {
  return path && OWN_PATH.test(path) ? path : "/";
}

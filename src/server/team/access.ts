import type { Context, Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { type Grant, type Keys, SIGN_IN_SECONDS } from "../../storage/sql/keys.ts";
import type { AppEnv } from "../env.ts";
import { HttpError } from "../http-error.ts";
import { wholeBody } from "../request-body.ts";
import { bearerOf } from "../security.ts";
import { signInPage } from "./sign-in-page.ts";

const COOKIE = "retake_session";
const MAX_FORM_BYTES = 16 * 1024;
/** A path on this server. Browsers read `//host` and `/\host` as other sites. */
const OWN_PATH = /^\/(?![/\\])[\x21-\x7e]*$/;

/** What the request's key or sign-in cookie allows. `undefined` if it has neither, or the key is unknown or revoked. */
export async function grantOf(c: Context, keys: Keys): Promise<Grant | undefined> {
  if (c.req.header("Authorization") !== undefined) {
    const key = bearerOf(c);
    return key === undefined ? undefined : keys.grantOfKey(key);
  }
  const token = getCookie(c, COOKIE);
  return token === undefined ? undefined : keys.grantOfSignIn(token);
}

/** Redirects a browser to the sign-in page, and answers any other client with 401. */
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

export function addSignInRoutes(app: Hono<AppEnv>, keys: Keys): void {
  app.get("/sign-in", (c) => signInPage(c, { next: ownPath(c.req.query("next")) }));

  app.post("/sign-in", async (c) => {
    const form = new URLSearchParams(String(await wholeBody(c, MAX_FORM_BYTES)));
    const next = ownPath(form.get("next"));
    const grant = await keys.grantOfKey(form.get("key")?.trim() ?? "");
    if (!grant) return signInPage(c, { next, error: "That key is unknown, or has been revoked." });
    setCookie(c, COOKIE, await keys.signIn(grant), {
      httpOnly: true,
      // Lax, so that a link from another site opens signed in. The origin check refuses other cross-site requests.
      sameSite: "Lax",
      secure: c.req.header("Origin")?.startsWith("https:") || c.req.header("X-Forwarded-Proto") === "https",
      maxAge: SIGN_IN_SECONDS,
    });
    return c.redirect(next, 303);
  });

  app.post("/sign-out", async (c) => {
    const token = deleteCookie(c, COOKIE);
    if (token !== undefined) await keys.signOut(token);
    return c.body(null, 204);
  });
}

function ownPath(path: string | null | undefined): string {
  return path && OWN_PATH.test(path) ? path : "/";
}

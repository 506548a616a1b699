import type { Caller } from "../../../src/server/api-types.ts";
import { isExport } from "./embedded.ts";
import { navigate } from "./router.tsx";

/**
 * The token of `retake ui`. It is kept in `localStorage`, which other tabs share, and not in a cookie, which a browser
 * would also send to any other user's server on 127.0.0.1.
 */

const KEY = "retake.token";
/** Holds a link's token until it has been checked, in case the page is left or reloaded before then. */
const UNCHECKED_KEY = "retake.unchecked-token";

/** Used where the browser allows no storage. */
let inMemory: string | null = null;
const adopting = isExport ? undefined : adopt(takeFromAddress());

/** The headers that let a request into the API. There are none on a team server, which signs in with a cookie. */
export async function tokenHeaders(): Promise<Record<string, string>> {
  await adopting;
  const token = tryStorage((storage) => storage.getItem(KEY)) ?? inMemory;
  return token === null ? {} : bearer(token);
}

export function forgetToken(): void {
  inMemory = null;
  tryStorage((storage) => storage.removeItem(KEY));
}

function takeFromAddress(): string | undefined {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) return tryStorage((storage) => storage.getItem(UNCHECKED_KEY)) ?? undefined;
  tryStorage((storage) => storage.setItem(UNCHECKED_KEY, token));
  url.searchParams.delete("token");
  navigate(url.pathname + url.search, { replace: true });
  return token;
}

/** The token is checked before it is saved, so that a link from an earlier start does not replace a valid one. */
async function adopt(token: string | undefined): Promise<void> {
  if (token === undefined) return;
  const response = await fetch("/api/session", { headers: bearer(token) }).catch(() => undefined);
  if (!response) return;
  const caller: Caller | undefined = response.ok ? await response.json() : undefined;
  tryStorage((storage) => storage.removeItem(UNCHECKED_KEY));
  // A link must not move someone who is signed in to a team server into another key's project.
  if (!caller || caller.isSignedIn) return;
  inMemory = token;
  tryStorage((storage) => storage.setItem(KEY, token));
}

function bearer(token: string): Record<string, string> {
  return { Authorization: `Bearer ${token}` };
}

function tryStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

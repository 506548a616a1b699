import type { ErrorBody } from "../../../src/server/api-types.ts";
import { isExport, readEmbedded } from "./embedded.ts";
import { forgetToken, tokenHeaders } from "./token.ts";

export class ApiError extends Error {
  readonly hint: string | undefined;

  constructor(message: string, hint?: string) {
    super(message);
    this.hint = hint;
  }
}

export function asApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  return new ApiError(error instanceof Error ? error.message : String(error));
}

/** `path` is relative to /api. An exported file reads the answer from its embedded data. */
export async function get<Body>(path: string, signal?: AbortSignal): Promise<Body> {
  if (!isExport) return (await request(path, { signal })).json();
  const body = readEmbedded(path);
  if (body === undefined) throw new ApiError("This exported file does not contain that part of the run");
  return body as Body;
}

/** A file is sent as bytes, and any other body as JSON. */
export async function send<Body>(method: "POST" | "DELETE", path: string, body?: object): Promise<Body> {
  const isFile = body instanceof File;
  const response = await request(path, {
    method,
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  });
  return response.json();
}

/** A URL for the bytes at `path`, since an image or a link cannot send the token itself. The caller revokes it. */
export async function getObjectUrl(path: string, signal?: AbortSignal): Promise<string> {
  return URL.createObjectURL(await (await request(path, { signal })).blob());
}

/** Saves the bytes at `path` as a file. */
export async function download(path: string, fileName: string): Promise<void> {
  const href = await getObjectUrl(path);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

export async function signOut(): Promise<void> {
  await fetch("/sign-out", { method: "POST", referrerPolicy: "same-origin" });
  location.assign("/sign-in");
}

/** Throws an `ApiError` unless the server answers with success. */
export async function request(path: string, init: RequestInit): Promise<Response> {
  const headers = { ...init.headers, ...(await tokenHeaders()) };
  // Under the page's own `no-referrer`, some browsers send `Origin: null`, which the server refuses.
  const response = await fetch(`/api${path}`, { ...init, headers, referrerPolicy: "same-origin" }).catch(
    () => {
      throw new ApiError("The server is not responding", "This page will reconnect when the server is back.");
    },
  );
  if (response.ok) return response;
  const body: Partial<ErrorBody> = await response.json().catch(() => ({}));
  if (body.error?.code === "no_key") {
    forgetToken();
    location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
  }
  throw new ApiError(body.error?.message ?? `The server answered ${response.status}`, body.error?.hint);
}

import type { ErrorBody } from "../../../src/server/api-types.ts";
import { isExport, readEmbedded } from "./embedded.ts";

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
  if (!isExport) return request(path, { signal });
  const body = readEmbedded(path);
  if (body === undefined) throw new ApiError("This exported file does not contain that part of the run");
  return body as Body;
}

/** A file is sent as bytes, and any other body as JSON. */
export async function send<Body>(method: "POST" | "DELETE", path: string, body?: object): Promise<Body> {
  // The token is fetched each time, so that the page keeps working after the server restarts.
  const { token = "" } = await request<{ token?: string }>("/session", {});
  const isFile = body instanceof File;
  return request(path, {
    method,
    headers: {
      "X-Retake-Token": token,
      "Content-Type": isFile ? "application/octet-stream" : "application/json",
    },
    body: isFile ? body : JSON.stringify(body),
  });
}

export async function signOut(): Promise<void> {
  await fetch("/sign-out", { method: "POST", referrerPolicy: "same-origin" });
  location.assign("/sign-in");
}

async function request<Body>(path: string, init: RequestInit): Promise<Body> {
  // Under the page's own `no-referrer`, some browsers send `Origin: null`, which the server refuses.
  const response = await fetch(`/api${path}`, { ...init, referrerPolicy: "same-origin" }).catch(() => {
    throw new ApiError("The server is not responding", "This page will reconnect when the server is back.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) {
    location.assign(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
  }
  const body: Partial<ErrorBody> = await response.json().catch(() => ({}));
  throw new ApiError(body.error?.message ?? `The server answered ${response.status}`, body.error?.hint);
}

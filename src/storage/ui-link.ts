import { rmSync } from "node:fs";
import { join } from "node:path";
import { hostName, isProcessAlive } from "./liveness.ts";
import { readJsonObject, type Store, writeJsonAtomically } from "./store.ts";

export interface UiPlace {
  run?: string | undefined;
  step?: number | undefined;
  /** Another run's id: the link then opens the two side by side, `run` on the left. */
  comparedWith?: string | undefined;
}

export interface UiAddress {
  port: number;
  token: string;
}

/** The link to a place in the web app, or `undefined` unless a `retake ui` is serving this store. */
export function uiLink(store: Store, place: UiPlace = {}): string | undefined {
  const { host, pid, port, token } = readJsonObject(addressPath(store)) ?? {};
  if (host !== hostName() || typeof pid !== "number" || !isProcessAlive({ pid })) return undefined;
  return typeof port === "number" && typeof token === "string" ? linkTo({ port, token }, place) : undefined;
}

export function linkTo({ port, token }: UiAddress, place: UiPlace): string {
  const url = new URL(pathOf(place), `http://127.0.0.1:${port}`);
  url.searchParams.set("token", token);
  return url.href;
}

function pathOf({ run, step, comparedWith }: UiPlace): string {
  if (run === undefined) return "/";
  if (comparedWith !== undefined) return `/compare/${run}/${comparedWith}`;
  return step === undefined ? `/runs/${run}` : `/runs/${run}?step=${step}`;
}

/**
 * Records this server's address for other commands to link to, in a file that only its owner can read. Returns a
 * function that removes the record.
 */
export function announceUi(store: Store, address: UiAddress): () => void {
  const path = addressPath(store);
  try {
    store.create();
    writeJsonAtomically(path, { host: hostName(), pid: process.pid, ...address });
  } catch {
    // A read-only store is still served, and other commands print no links.
  }
  return () => {
    if (readJsonObject(path)?.pid === process.pid) rmSync(path, { force: true });
  };
}

function addressPath(store: Store): string {
  return join(store.dir, "ui.json");
}

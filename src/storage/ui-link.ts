import { rmSync } from "node:fs";
import { join } from "node:path";
import { hostName } from "./liveness.ts";
import { readJsonObject, type Store, writeJsonAtomically } from "./store.ts";

export interface UiPlace {
  run?: string | undefined;
  step?: number | undefined;
  /** Another run's id: the link then opens the two side by side, `run` on the left. */
  comparedWith?: string | undefined;
}

/** The link to a place in the web app, or `undefined` unless a `retake ui` is serving this store. */
export function uiLink(store: Store, place: UiPlace = {}): string | undefined {
  const { host, pid, port } = readJsonObject(addressPath(store)) ?? {};
  if (host !== hostName() || typeof pid !== "number" || typeof port !== "number") return undefined;
  return isAlive(pid) ? `http://127.0.0.1:${port}${uiPath(place)}` : undefined;
}

export function uiPath({ run, step, comparedWith }: UiPlace): string {
  if (run === undefined) return "";
  if (comparedWith !== undefined) return `/compare/${run}/${comparedWith}`;
  return step === undefined ? `/runs/${run}` : `/runs/${run}?step=${step}`;
}

/** Records this server's port for other commands to link to. Returns a function that removes the record. */
export function announceUi(store: Store, port: number): () => void {
  const path = addressPath(store);
  try {
    store.create();
    writeJsonAtomically(path, { host: hostName(), pid: process.pid, port });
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

function isAlive(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}

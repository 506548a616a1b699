import { type ComponentProps, type MouseEvent, useMemo, useSyncExternalStore } from "react";
import { isExport } from "./embedded.ts";

/** An exported file has no server to handle other paths, so its route is kept after the `#`. */

export type Params = Record<string, string | number | null | undefined>;

/** Browsers limit how often history may be written, and a key that is held down repeats faster than that. */
const REPLACE_EVERY_MS = 350;

const listeners = new Set<() => void>();
let current = readAddress();
let entry = readEntry();
let replacedAt = 0;
let pendingReplace: number | undefined;

window.addEventListener("pagehide", writeAddress);
window.addEventListener("popstate", () => {
  window.clearTimeout(pendingReplace);
  entry = readEntry();
  show(readAddress());
});

export function usePlace(): { path: string; params: URLSearchParams } {
  const address = useSyncExternalStore(subscribe, () => current);
  return useMemo(() => parse(address), [address]);
}

/** Names this page at this place in the browser's history. Back returns to a visit, and a link starts a new one. */
export function currentVisit(): string {
  return `${entry} ${current.split("?")[0]}`;
}

export function useVisit(): string {
  return useSyncExternalStore(subscribe, currentVisit);
}

export function navigate(address: string, { replace = false } = {}): void {
  writeAddress();
  if (replace) history.replaceState(history.state, "", hrefOf(address));
  else history.pushState({ entry: Math.random() }, "", hrefOf(address));
  entry = readEntry();
  show(address);
}

/** Changes the query in place, so that Back leaves the page instead of undoing each selection. */
export function setParams(changes: Params): void {
  const { path, params } = parse(current);
  show(withQuery(path, { ...Object.fromEntries(params), ...changes }));
  window.clearTimeout(pendingReplace);
  const wait = replacedAt + REPLACE_EVERY_MS - performance.now();
  if (wait <= 0) writeAddress();
  else pendingReplace = window.setTimeout(writeAddress, wait);
}

export function withQuery(path: string, params: Params): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== null && value !== undefined && value !== "") query.set(name, String(value));
  }
  return query.size === 0 ? path : `${path}?${query}`;
}

export function numberParam(params: URLSearchParams, name: string): number | undefined {
  const value = Number(params.get(name) || Number.NaN);
  return Number.isFinite(value) ? value : undefined;
}

/** The parameter where it is one of `choices`. */
export function choiceParam<Choice extends string>(
  params: URLSearchParams,
  name: string,
  choices: readonly Choice[],
): Choice | undefined {
  return choices.find((choice) => choice === params.get(name));
}

export function Link({ to, ...props }: { to: string } & ComponentProps<"a">) {
  function follow(event: MouseEvent) {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to);
  }
  return <a href={hrefOf(to)} onClick={follow} {...props} />;
}

function parse(address: string) {
  const url = new URL(address, "http://app");
  return { path: url.pathname, params: url.searchParams };
}

function hrefOf(address: string): string {
  return isExport ? `#${address}` : address;
}

function readAddress(): string {
  return isExport ? location.hash.slice(1) || "/" : location.pathname + location.search;
}

function readEntry(): number {
  return history.state?.entry ?? 0;
}

function writeAddress(): void {
  window.clearTimeout(pendingReplace);
  replacedAt = performance.now();
  if (current !== readAddress()) history.replaceState(history.state, "", hrefOf(current));
}

function show(address: string): void {
  current = address;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

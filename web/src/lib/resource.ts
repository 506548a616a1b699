import { useCallback, useState, useSyncExternalStore } from "react";
import { type ApiError, asApiError, get } from "./api.ts";

/** Answers that nothing shows any more, kept so that stepping back is instant. */
const KEPT_UNUSED = 60;

export interface Loaded<Body> {
  data?: Body | undefined;
  error?: ApiError | undefined;
}

const NOTHING: Loaded<never> = {};
const resources = new Map<string, Resource>();

/** One API answer, shared by whatever shows it. It is fetched while it is watched and out of date. */
class Resource {
  state: Loaded<unknown> = NOTHING;
  readonly listeners = new Set<() => void>();
  readonly #path: string;
  #isStale = true;
  #request: AbortController | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    void this.#load();
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size > 0) return;
      // A run's own page is not told when a list of its forks grows.
      const isList = this.#path.startsWith("/runs?");
      this.#isStale ||= isList || this.#request !== undefined || this.state.error !== undefined;
      this.#request?.abort();
      this.#request = undefined;
      forgetUnused();
    };
  }

  /** A request under way is left to finish, or a busy run would never be drawn. */
  refresh(): void {
    this.#isStale = true;
    void this.#load();
  }

  async #load(): Promise<void> {
    if (!this.#isStale || this.#request || this.listeners.size === 0) return;
    const request = new AbortController();
    this.#request = request;
    this.#isStale = false;
    const state = await get(this.#path, request.signal).then(
      (data) => ({ data }),
      (error: unknown) => ({ data: this.state.data, error: asApiError(error) }),
    );
    if (request.signal.aborted) return;
    this.#request = undefined;
    this.state = state;
    for (const listener of this.listeners) listener();
    return this.#load();
  }
}

export function useResource<Body>(path: string | undefined): Loaded<Body> {
  const subscribe = useCallback(
    (listener: () => void) => (path === undefined ? () => {} : resourceAt(path).subscribe(listener)),
    [path],
  );
  const state = useSyncExternalStore(subscribe, () => resources.get(path ?? "")?.state ?? NOTHING);
  return state as Loaded<Body>;
}

/** Like `useResource`, but the last answer stays until the next arrives, so nothing flickers in between. */
export function useSteadyResource<Body>(path: string | undefined): Loaded<Body> {
  const state = useResource<Body>(path);
  const [shown, setShown] = useState(state);
  if (state !== NOTHING && state !== shown) setShown(state);
  return state === NOTHING && path !== undefined ? shown : state;
}

/** Fetches again whatever starts with `prefix`. */
export function refresh(prefix = ""): void {
  for (const [path, resource] of resources) if (path.startsWith(prefix)) resource.refresh();
}

function resourceAt(path: string): Resource {
  const resource = resources.get(path) ?? new Resource(path);
  resources.delete(path);
  resources.set(path, resource);
  return resource;
}

function forgetUnused(): void {
  const unused = [...resources].filter(([, resource]) => resource.listeners.size === 0);
  for (const [path] of unused.slice(0, -KEPT_UNUSED)) resources.delete(path);
}

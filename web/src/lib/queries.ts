import { keepPreviousData, QueryClient, skipToken, useQuery } from "@tanstack/react-query";
import { type ApiError, asApiError, get } from "./api.ts";

const client = new QueryClient({
  defaultOptions: {
    queries: {
      // The server pushes changes, and `refresh` marks what they make stale.
      staleTime: Number.POSITIVE_INFINITY,
      gcTime: 60_000,
      retry: false,
      // A local server and an exported file both work while the browser is offline.
      networkMode: "always",
      // Comparing a long answer with the previous one costs more than drawing it again.
      structuralSharing: false,
    },
  },
});

export interface Loaded<Body> {
  data?: Body | undefined;
  error?: ApiError | undefined;
}

/**
 * The API's answer at `path`, or nothing if `path` is `undefined`. With `keepPrevious`, the answer for the previous
 * path stays until the new one arrives, so that the page does not flicker.
 */
export function useApi<Body>(path: string | undefined, { keepPrevious = false } = {}): Loaded<Body> {
  const { data, error } = useQuery<Body>(
    {
      queryKey: [path],
      queryFn: path === undefined ? skipToken : ({ signal }) => get<Body>(path, signal),
      ...(keepPrevious && path !== undefined && { placeholderData: keepPreviousData }),
      // No page is notified when a run's list of forks grows, or when another tab starts a job.
      refetchOnMount: path?.startsWith("/runs?") || path === "/jobs" ? "always" : true,
    },
    client,
  );
  return { data, error: error ? asApiError(error) : undefined };
}

/** Fetches again every answer whose path starts with `prefix`. */
export function refresh(prefix = ""): void {
  for (const { queryKey, state, promise } of client.getQueryCache().getAll()) {
    if (!String(queryKey[0]).startsWith(prefix)) continue;
    const invalidate = () => client.invalidateQueries({ queryKey, exact: true }, { cancelRefetch: false });
    // A request in flight may predate the change, but cancelling it could keep a busy run from ever being drawn.
    if (state.fetchStatus === "fetching") void promise?.then(invalidate, invalidate);
    else void invalidate();
  }
}

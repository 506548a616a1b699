import { useEffect, useEffectEvent, useSyncExternalStore } from "react";
import type { Change } from "../../../src/server/api-types.ts";
import { isExport } from "./embedded.ts";
import { refresh } from "./queries.ts";
import { type Params, withQuery } from "./router.tsx";

const RECONNECT_MS = 2000;

/** Calls `onChange` at once for each watched thing, and again whenever it changes on the server. */
export function useChanges(watched: Params | undefined, onChange: (change: Change) => void): void {
  const handle = useEffectEvent(onChange);
  // A browser allows six connections to a server, so background tabs close theirs.
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const url = watched && isVisible && !isExport ? withQuery("/api/events", watched) : undefined;

  useEffect(() => {
    if (!url) return;
    let source: EventSource;
    let retry: number | undefined;

    function connect(address: string) {
      source = new EventSource(address);
      source.onmessage = ({ data }) => handle(JSON.parse(data));
      source.onopen = () => retry !== undefined && refresh();
      // `EventSource` does not reconnect after an error status, so the page does it.
      source.onerror = () => {
        source.close();
        refresh("/session");
        retry = window.setTimeout(() => connect(address), RECONNECT_MS);
      };
    }

    connect(url);
    return () => {
      source.close();
      window.clearTimeout(retry);
    };
  }, [url]);
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

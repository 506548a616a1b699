import { createParser } from "eventsource-parser";
import { useEffect, useEffectEvent, useSyncExternalStore } from "react";
import type { Change } from "../../../src/server/api-types.ts";
import { request } from "./api.ts";
import { isExport } from "./embedded.ts";
import { refresh } from "./queries.ts";
import { type Params, withQuery } from "./router.tsx";

const RECONNECT_MS = 2000;

/** Calls `onChange` at once for each watched thing, and again whenever it changes on the server. */
export function useChanges(watched: Params | undefined, onChange: (change: Change) => void): void {
  const handle = useEffectEvent(onChange);
  // A browser allows six connections to a server, so background tabs close theirs.
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const path = watched && isVisible && !isExport ? withQuery("/events", watched) : undefined;

  useEffect(() => {
    if (!path) return;
    const closed = new AbortController();
    void follow(path, (change) => handle(change), closed.signal);
    return () => closed.abort();
  }, [path]);
}

/** Reads the event stream until `signal` aborts, and reconnects when it ends. `EventSource` cannot send the token. */
async function follow(path: string, onChange: (change: Change) => void, signal: AbortSignal): Promise<void> {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    try {
      const { body } = await request(path, { signal });
      if (!isFirst) refresh();
      const parser = createParser({ onEvent: ({ data }) => onChange(JSON.parse(data)) });
      await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: parser.feed }));
    } catch {
      // The top bar shows that the server is gone, once its own request fails.
      if (!signal.aborted) refresh("/session");
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

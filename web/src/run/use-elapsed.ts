import { useEffect, useState } from "react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { isExport } from "../lib/embedded.ts";

const TICK_MS = 1000;

/** The run's duration. For a live run it advances every second, also between events. */
export function useElapsed({ status, createdAt, durationMs }: RunSummary): number {
  const [now, setNow] = useState(Date.now);
  const isTicking = status === "running" && !isExport;
  useEffect(() => {
    if (!isTicking) return;
    const timer = setInterval(() => setNow(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, [isTicking]);
  return isTicking ? Math.max(durationMs, now - Date.parse(createdAt) || 0) : durationMs;
}

import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { buildTrace } from "../interop/otlp/build-trace.ts";
import type { Span } from "../interop/otlp/span.ts";
import { byRun, logSpans } from "../interop/otlp/span-log.ts";
import type { BuildOptions } from "../interop/run-builder.ts";
import { loadConfig } from "../storage/config.ts";
import type { Store } from "../storage/store.ts";
import { compressMember } from "../tape/members.ts";
import { OWNER_ONLY } from "../tape/writer.ts";

/** OTLP intake into a store. It resolves once the runs are there to be read. */
export function localIngest(store: Store): (spans: Span[]) => Promise<void> {
  /** Requests that come together, as from an exporter that sends each span alone, share one build of their run. */
  const waitingBuilds = new Map<string, Promise<void>>();

  async function build(id: string, options: BuildOptions): Promise<void> {
    await nextTurn();
    waitingBuilds.delete(id);
    const { header, bytes } = await buildTrace(readFileSync(store.spanLogPath(id)), options);
    throughScratchFile(store, bytes, (path) => store.adopt(path, header));
  }

  return async (spans) => {
    const options = { redact: loadConfig().redact };
    for (const [id, trace] of byRun(spans)) {
      addToLog(store, id, trace, options);
      // Even with nothing new: this may be the retry of a request whose build failed.
      if (!waitingBuilds.has(id)) waitingBuilds.set(id, build(id, options));
      await waitingBuilds.get(id);
    }
  };
}

function addToLog(store: Store, id: string, spans: Span[], options: BuildOptions): void {
  const path = store.spanLogPath(id);
  const log = existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
  const added = logSpans(id, log, spans, options);
  if (added.length === 0) return;
  throughScratchFile(store, Buffer.concat([log, compressMember(added)]), (scratch) => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    renameSync(scratch, path);
  });
}

function throughScratchFile(store: Store, bytes: Buffer, move: (path: string) => void): void {
  const path = store.scratchPath();
  try {
    writeFileSync(path, bytes, { mode: OWNER_ONLY });
    move(path);
  } finally {
    rmSync(path, { force: true });
  }
}

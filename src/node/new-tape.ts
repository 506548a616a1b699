import { readlinkSync } from "node:fs";
import { thisWriter } from "../storage/liveness.ts";
import type { Store } from "../storage/store.ts";
import type { ProcessInfo, TapeHeader } from "../tape/events.ts";
import { sealTape } from "../tape/seal.ts";
import { createHeader, type HeaderFields, TapeWriter } from "../tape/writer.ts";

export function describeProcess(
  entry: ProcessInfo["entry"],
  script: string | null,
  timeZone?: string | null,
): ProcessInfo {
  return {
    entry,
    script,
    node: process.version,
    timeZone: timeZone ?? localTimeZone(),
    ...thisWriter(),
  };
}

export function localTimeZone(): string {
  return process.env.TZ || linkedTimeZone() || new Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** The zone that `Intl` would find on Linux and macOS, where asking it takes some 20 ms the first time. */
function linkedTimeZone(): string | undefined {
  if (process.env.TZ !== undefined) return undefined;
  try {
    return /\/zoneinfo\/((?!posix\/|right\/).+)$/
      .exec(readlinkSync("/etc/localtime"))?.[1]
      ?.replace("Etc/UTC", "UTC");
  } catch {
    return undefined;
  }
}

/** Starts a run's tape in the store. Fails with `EEXIST` if another process has. */
export function startTape(store: Store, fields: HeaderFields): TapeWriter {
  const header: TapeHeader = createHeader(fields);
  store.create();
  const writer = TapeWriter.create(store.tapePath(header.id), header);
  store.noteAdded(header);
  return writer;
}

export function finishTape(store: Store, id: string, options?: Parameters<typeof sealTape>[1]): void {
  sealTape(store.tapePath(id), options);
  store.noteChanged(id);
}

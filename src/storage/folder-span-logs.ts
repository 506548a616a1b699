import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { compressMember } from "../tape/members.ts";
import { OWNER_ONLY } from "../tape/writer.ts";
import type { BuildTape, LogAddition, SpanLogs } from "./span-logs.ts";
import type { Store } from "./store.ts";

/** Span logs in a store's folder. Each tape is rebuilt before `append` resolves. */
export class FolderSpanLogs implements SpanLogs {
  readonly #folder: Store;
  readonly #buildTape: BuildTape;
  /** Additions that arrive together, as from an exporter that sends one span at a time, share one build. */
  readonly #pendingBuilds = new Map<string, Promise<void>>();
  /** The runs whose tapes, and so the index, hold a credential that their logs have lost. */
  readonly #scrubbed = new Set<string>();

  constructor(folder: Store, buildTape: BuildTape) {
    this.#folder = folder;
    this.#buildTape = buildTape;
  }

  async append(additions: ReadonlyMap<string, LogAddition>): Promise<void> {
    for (const [id, addition] of additions) {
      this.#addToLog(id, addition);
      // The tape is built even if nothing was added, since this may be the retry of a request whose build failed.
      if (!this.#pendingBuilds.has(id)) this.#pendingBuilds.set(id, this.#build(id));
      await this.#pendingBuilds.get(id);
    }
  }

  #addToLog(id: string, addition: LogAddition): void {
    const path = this.#folder.spanLogPath(id);
    const log = existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
    const { bytes, replaces } = addition(log);
    if (bytes.length === 0) return;
    this.#folder.create();
    writeFileAtomically(path, Buffer.concat([...(replaces ? [] : [log]), compressMember(bytes)]), {
      isPrivate: true,
    });
    if (replaces) this.#scrubbed.add(id);
  }

  async #build(id: string): Promise<void> {
    await nextTurn();
    this.#pendingBuilds.delete(id);
    const { header, bytes } = await this.#buildTape(readFileSync(this.#folder.spanLogPath(id)));
    const scratch = this.#folder.scratchPath();
    try {
      writeFileSync(scratch, bytes, { mode: OWNER_ONLY });
      this.#folder.adopt(scratch, header);
      if (this.#scrubbed.delete(id)) this.#folder.dropIndex();
    } finally {
      rmSync(scratch, { force: true });
    }
  }
}

import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { isStepEvent, type TapeEvent } from "../events/tape-events.ts";
import { OWNER_ONLY } from "./writer.ts";

/** Where each step's events and each blob lie in a tape's plain bytes. It can always be rebuilt by one scan. */
export class OffsetIndex {
  readonly steps: Map<number, number[]>;
  readonly blobs: Map<string, number>;
  /** Everything before this offset has been indexed. */
  scannedTo: number;

  constructor(saved: SavedIndex = { identity: "", scannedTo: 0, steps: [], blobs: [] }) {
    this.steps = new Map(saved.steps);
    this.blobs = new Map(saved.blobs);
    this.scannedTo = saved.scannedTo;
  }

  /** `undefined` unless the file holds an index of the very tape that `identity` stands for. */
  static load(path: string, identity: string): OffsetIndex | undefined {
    try {
      const saved = JSON.parse(readFileSync(path, "utf8")) as SavedIndex;
      return saved.identity === identity ? new OffsetIndex(saved) : undefined;
    } catch {
      return undefined;
    }
  }

  add(event: TapeEvent, offset: number): void {
    if (event.type === "blob") this.blobs.set(event.hash, offset);
    else if (event.type === "step.start") this.steps.set(event.n, [offset]);
    else if (isStepEvent(event)) this.steps.get(event.n)?.push(offset);
  }

  save(path: string, identity: string): void {
    const saved: SavedIndex = {
      identity,
      scannedTo: this.scannedTo,
      steps: [...this.steps],
      blobs: [...this.blobs],
    };
    try {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      writeFileSync(`${path}.${process.pid}.tmp`, JSON.stringify(saved), { mode: OWNER_ONLY });
      renameSync(`${path}.${process.pid}.tmp`, path);
    } catch {
      // A read-only store is still readable, one scan slower.
    }
  }
}

interface SavedIndex {
  identity: string;
  scannedTo: number;
  steps: [number, number[]][];
  blobs: [string, number][];
}

import { readFileSync } from "node:fs";
import { writeFileAtomically } from "../base/atomic-write.ts";
import type { Line } from "./bytes.ts";
import type { StepEvent, TapeEvent } from "./events.ts";

/** As much of an event as the index needs. */
export type Indexed = TapeEvent | Pick<StepEvent, "type" | "n">;

/** `chunk` and `yield` are format 1's names for `receive`. */
const STEP_LINE =
  /^\{"type":"(step\.(?:start|response|send|receive|chunk|yield|iterator|end))","t":[\d.]+,"n":(\d+)[,}]/;
const STEP_LINE_BYTES = 80;

/**
 * Fast path: reads a step event's type and number from the start of a line in Retake's own layout. The rest of the
 * line is validated when it is read.
 */
export function skimStepEvent({ bytes, isWhole }: Line): Indexed | undefined {
  const match = isWhole ? STEP_LINE.exec(bytes.toString("latin1", 0, STEP_LINE_BYTES)) : null;
  return match ? { type: match[1] as StepEvent["type"], n: Number(match[2]) } : undefined;
}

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

  /** `undefined` unless the file holds an index that was saved with the same `identity`. */
  static load(path: string, identity: string): OffsetIndex | undefined {
    try {
      const saved = JSON.parse(readFileSync(path, "utf8")) as SavedIndex;
      return saved.identity === identity ? new OffsetIndex(saved) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Indexes the next line. `event` is `undefined` for a line that readers skip. */
  add(event: Indexed | undefined, { offset, bytes }: Line): void {
    this.scannedTo = offset + bytes.length + 1;
    if (event?.type === "blob") this.blobs.set(event.hash, offset);
    else if (event?.type === "step.start") this.steps.set(event.n, [offset]);
    else if (event?.type.startsWith("step.") && "n" in event) this.steps.get(event.n)?.push(offset);
    else if (event?.type === "files") this.steps.get(event.step ?? 0)?.push(offset);
  }

  save(path: string, identity: string): void {
    const saved: SavedIndex = {
      identity,
      scannedTo: this.scannedTo,
      steps: [...this.steps],
      blobs: [...this.blobs],
    };
    try {
      writeFileAtomically(path, JSON.stringify(saved), { isPrivate: true });
    } catch {
      // The index is only a cache. In a read-only store, the next reader scans again.
    }
  }
}

interface SavedIndex {
  identity: string;
  scannedTo: number;
  steps: [number, number[]][];
  blobs: [string, number][];
}

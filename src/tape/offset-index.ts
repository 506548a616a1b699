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

/** Places a step's event by the start of its line, where that is as we write it. The rest is checked when read. */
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

  /** `undefined` unless the file holds an index of the very tape that `identity` stands for. */
  static load(path: string, identity: string): OffsetIndex | undefined {
    try {
      const saved = JSON.parse(readFileSync(path, "utf8")) as SavedIndex;
      return saved.identity === identity ? new OffsetIndex(saved) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Takes in the next line, and its event unless readers skip it. */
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

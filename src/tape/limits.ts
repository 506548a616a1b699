import { RetakeError } from "../base/errors.ts";

const MIB = 1024 ** 2;

/** docs/tape-format.md states these limits, and those of `jsonExcess`. Change both together. */
export const TAPE_LIMITS = {
  /** For one line, and for one text with its blobs filled in. It is the longest string that Node can hold. */
  textLength: 2 ** 29 - 24,
  /** For a request body that deltas have made longer than the whole tape. */
  grownBodyLength: 128 * MIB,
  /** For a file that another tool gzipped, which has to be inflated whole. */
  foreignGzipBytes: 256 * MIB,
} as const;

/** Readers treat it as damage, so what comes before it is still shown. */
export class OverLimit extends RetakeError {
  constructor(
    place: string,
    problem: string,
    hint = "Retake writes no such tape. Check where it came from.",
  ) {
    super("damaged_tape", `${place}: ${problem}`, { hint });
  }
}

export function overSize(what: string, limit: number): string {
  return `${what} comes to more than ${Math.round(limit / MIB)} MiB, which is the limit`;
}

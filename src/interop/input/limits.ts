const MIB = 1024 ** 2;

/** Far above real use. docs/import-export.md states them; the two change together. */
export const LIMITS = {
  /** The most that is parsed at once: one line of a log, one message, one step. */
  recordBytes: 128 * MIB,
  nesting: 400,
  /** The most that gzip or a stream may come to. A plain file is read in place and has no limit. */
  expandedBytes: 4096 * MIB,
} as const;

export function formatLimit(bytes: number): string {
  if (bytes % MIB !== 0) return `${bytes} bytes`;
  return bytes % (1024 * MIB) === 0 ? `${bytes / 1024 / MIB} GiB` : `${bytes / MIB} MiB`;
}

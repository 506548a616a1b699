const MIB = 1024 ** 2;

/** docs/import-export.md states these limits. Change both together. */
export const LIMITS = {
  /** The most that is parsed at once: one line of a log, one message, one step. */
  recordBytes: 128 * MIB,
  nesting: 400,
  /** The size limit for a stream, or for gzip once unpacked. A plain file is read in place and has no limit. */
  expandedBytes: 4096 * MIB,
} as const;

export function formatLimit(bytes: number): string {
  if (bytes % MIB !== 0) return `${bytes} bytes`;
  return bytes % (1024 * MIB) === 0 ? `${bytes / 1024 / MIB} GiB` : `${bytes / MIB} MiB`;
}

/** Numbers, times and commands as people read them. What is unknown shows as a dash, never as zero. */

const UNKNOWN = "–";

export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Exact below ten thousand, then `12.3k` and `1.23M`. */
export function tokens(amount: number | null | undefined): string {
  if (amount === null || amount === undefined) return UNKNOWN;
  if (amount < 10_000) return count(amount);
  return amount < 999_950 ? `${(amount / 1000).toFixed(1)}k` : `${(amount / 1_000_000).toFixed(2)}M`;
}

/** With enough digits that a cheap call does not look free. */
export function dollars(amount: number | null | undefined): string {
  if (amount === null || amount === undefined) return UNKNOWN;
  if (amount === 0 || amount >= 1) return `$${amount.toFixed(2)}`;
  if (amount < 0.000001) return "<$0.000001";
  return `$${amount.toFixed(amount < 0.0001 ? 6 : 4)}`;
}

export function duration(ms: number | null | undefined): string {
  if (ms === null || ms === undefined) return UNKNOWN;
  if (ms < 1) return ms > 0 ? "<1ms" : "0ms";
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function percent(share: number | null): string {
  return share === null ? UNKNOWN : `${(share * 100).toFixed(1)}%`;
}

export function bytes(amount: number): string {
  if (amount < 1000) return `${amount} B`;
  return amount < 999_950 ? `${(amount / 1000).toFixed(1)} kB` : `${(amount / 1_000_000).toFixed(1)} MB`;
}

/** `2026-03-14 09:26:53`, in the reader's time zone. */
export function localTime(iso: string): string {
  const time = new Date(iso);
  const shifted = new Date(time.getTime() - time.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** `step 4`, or `steps 2, 4, 6 and 9 more`. */
export function stepList(steps: number[], most = 6): string {
  const more = steps.length > most ? ` and ${count(steps.length - most)} more` : "";
  return `${steps.length === 1 ? "step" : "steps"} ${steps.slice(0, most).join(", ")}${more}`;
}

/** Words as they would be typed into a POSIX shell. */
export function shellLine(words: string[]): string {
  const quoted = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : quoted(word))).join(" ");
}

/** Figures as the CLI and the web app show them. An unknown figure is a dash, never zero. */

export const UNKNOWN = "–";

type Figure = number | null | undefined;

export function count(value: Figure): string {
  if (value == null) return UNKNOWN;
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Exact below ten thousand, then `12.3k` and `1.23M`. */
export function tokens(amount: Figure): string {
  if (amount == null || amount < 10_000) return count(amount);
  return amount < 999_950 ? `${(amount / 1000).toFixed(1)}k` : `${(amount / 1_000_000).toFixed(2)}M`;
}

/** Has enough digits that a cheap call does not look free. */
export function dollars(amount: Figure): string {
  if (amount == null) return UNKNOWN;
  if (amount === 0 || amount >= 1) return `$${amount.toFixed(2)}`;
  if (amount < 0.000001) return "<$0.000001";
  return `$${amount.toFixed(amount < 0.0001 ? 6 : 4)}`;
}

/** The cost of a step or of several, as `≥$0.12` where part of it is unknown. */
export function cost(spent: { costUsd?: Figure; costIsLowerBound?: true; unpricedCalls?: number }): string {
  const { costUsd, costIsLowerBound, unpricedCalls } = spent;
  return atLeast(costUsd, costIsLowerBound || unpricedCalls) + dollars(costUsd);
}

/** A sum of tokens, as `≥12.3k` where some of its calls have no counts. */
export function tokenSum(amount: Figure, { uncountedCalls }: { uncountedCalls: number }): string {
  return atLeast(amount, uncountedCalls) + tokens(amount);
}

function atLeast(amount: Figure, isPartial: unknown): string {
  return amount != null && isPartial ? "≥" : "";
}

export function duration(ms: Figure): string {
  if (ms == null) return UNKNOWN;
  if (ms < 1) return ms > 0 ? "<1ms" : "0ms";
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** `share` is from 0 to 1. */
export function percent(share: Figure): string {
  return share == null ? UNKNOWN : `${(share * 100).toFixed(1)}%`;
}

/** In decimal units: 1 kB is 1,000 bytes. */
export function bytes(amount: number): string {
  if (amount < 1000) return `${amount} B`;
  return amount < 999_950 ? `${(amount / 1000).toFixed(1)} kB` : `${(amount / 1_000_000).toFixed(1)} MB`;
}

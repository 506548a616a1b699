import type { RunSummary } from "../../../src/analysis/types.ts";

/** What stands for a figure that is not known. Unknown is never shown as zero. */
const UNKNOWN = "–";

type Figure = number | null | undefined;

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const CENTS = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });
const DAY = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat("en-US", { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat("en-US", {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
export const DAY_MS = 24 * HOUR;

export function count(value: Figure): string {
  return value == null ? UNKNOWN : WHOLE.format(value);
}

export function compact(value: Figure): string {
  return value == null ? UNKNOWN : COMPACT.format(value).replace("K", "k");
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function dollars(value: Figure): string {
  if (value == null) return UNKNOWN;
  if (value === 0) return "$0";
  if (value < 0.000001) return "<$0.000001";
  if (value < 0.0001) return `$${value.toFixed(6)}`;
  return value < 0.1 ? `$${value.toFixed(4)}` : CENTS.format(value);
}

export function percent(share: Figure): string {
  if (share == null) return UNKNOWN;
  return `${Number((share * 100).toFixed(share < 0.1 ? 1 : 0))}%`;
}

export function duration(ms: Figure): string {
  if (ms == null) return UNKNOWN;
  if (ms > 0 && ms < 1) return "<1 ms";
  if (ms < SECOND - 0.5) return `${Math.round(ms)} ms`;
  if (ms < MINUTE) return `${Number((ms / SECOND).toPrecision(ms < 10 * SECOND ? 2 : 3))} s`;
  if (ms < HOUR) return inTwoUnits(ms / SECOND, 60, "m", "s");
  if (ms < DAY_MS) return inTwoUnits(ms / MINUTE, 60, "h", "m");
  return inTwoUnits(ms / HOUR, 24, "d", "h");
}

function inTwoUnits(amount: number, perLarge: number, large: string, small: string): string {
  const whole = Math.round(amount);
  const rest = whole % perLarge;
  return `${Math.floor(whole / perLarge)}${large}${rest === 0 ? "" : ` ${rest}${small}`}`;
}

export function moment(iso: string): string {
  const time = Date.parse(iso);
  return Number.isNaN(time) ? UNKNOWN : MOMENT.format(time);
}

export function ago(iso: string): string {
  const date = new Date(iso);
  const age = Date.now() - date.getTime();
  if (Number.isNaN(age)) return UNKNOWN;
  if (Math.abs(age) < MINUTE) return "just now";
  if (age > 0 && age < HOUR) return `${Math.floor(age / MINUTE)} min ago`;
  if (age > 0 && age < DAY_MS) return `${Math.floor(age / HOUR)} h ago`;
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DAY_AND_YEAR).format(date);
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function shortId(id: string): string {
  return id.slice(0, 8);
}

/** A run with no name goes by what it is. */
export function runTitle({
  id,
  name,
  forkedFrom,
  command,
}: Pick<RunSummary, "id" | "name"> & Partial<RunSummary>): string {
  const program = command?.map((word) => word.replace(/^.*[\\/]/, "")).join(" ");
  return name || (forkedFrom ? "Fork" : program) || shortId(id);
}

export function classes(...names: (string | false | null | undefined)[]): string {
  return names.filter(Boolean).join(" ");
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

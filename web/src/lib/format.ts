import type { RunSummary } from "../../../src/analysis/types.ts";
import { UNKNOWN } from "../../../src/base/format.ts";

/** Formats that only the web app uses. Figures are in `src/base/format.ts`. */

const DAY = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat("en-US", { dateStyle: "medium" });
const MOMENT = new Intl.DateTimeFormat("en-US", {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
export const DAY_MS = 24 * HOUR;

export function moment(iso: string): string {
  const time = Date.parse(iso);
  return Number.isNaN(time) ? UNKNOWN : MOMENT.format(time);
}

export function ago(iso: string | null): string {
  const date = new Date(iso ?? Number.NaN);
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

/** A run with no name is titled by its request, its command or its id. */
export function runTitle({
  id,
  name,
  forkedFrom,
  command,
  request,
}: Pick<RunSummary, "id" | "name"> & Partial<RunSummary>): string {
  const program = command?.map((word) => word.replace(/^.*[\\/]/, "")).join(" ");
  const origin = request ? `${request.method} ${request.path}` : program;
  return name || (forkedFrom ? "Fork" : origin) || shortId(id);
}

export function classes(...names: (string | false | null | undefined)[]): string {
  return names.filter(Boolean).join(" ");
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

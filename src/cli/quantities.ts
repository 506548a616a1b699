import { InvalidArgumentError } from "commander";

/** Parsers for options that take an amount. */

const MILLISECONDS: Record<string, number> = {
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};
const BYTE_PREFIXES = ["", "k", "m", "g", "t"];
const DURATION = /^(\d+(?:\.\d+)?) ?([smhdw])$/;
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d.*))?$/;

export function parseCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1.");
  return Number(text);
}

export function parseNumber(text: string): number {
  if (text.trim() === "" || !Number.isFinite(Number(text)))
    throw new InvalidArgumentError("Give a number, such as 1 or 0.75.");
  return Number(text);
}

export function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError("Give a port from 0 to 65535.");
  return Number(text);
}

export function parseDollars(text: string): number {
  if (!/^\$?(\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError("Give US dollars, such as 0.25.");
  return Number(text.replace("$", ""));
}

/** In milliseconds. */
export function parseDuration(text: string): number {
  const [, amount, unit = ""] = DURATION.exec(text) ?? [];
  const ms = Math.round(Number(amount) * (MILLISECONDS[unit] ?? Number.NaN));
  if (!Number.isSafeInteger(ms))
    throw new InvalidArgumentError("Give a length of time, such as 90m, 12h, 30d or 2w.");
  return ms;
}

/** In epoch milliseconds, from a date or from how long ago. Without a zone, a date is in the local one. */
export function parseTime(text: string): number {
  if (DURATION.test(text)) return Date.now() - parseDuration(text);
  const [, day, time = "00:00"] = DATE.exec(text) ?? [];
  const parsed = day !== undefined && isCalendarDay(day) ? Date.parse(`${day}T${time}`) : Number.NaN;
  if (Number.isNaN(parsed)) {
    throw new InvalidArgumentError(
      "Give how long ago, such as 12h or 7d, or a date, such as 2026-01-31T09:00.",
    );
  }
  return parsed;
}

/** `Date` alone would accept 31 February, as a day in March. */
function isCalendarDay(day: string): boolean {
  return new Date(day).toJSON()?.startsWith(day) ?? false;
}

/** In bytes. `MB` is 1000² and `MiB` is 1024². */
export function parseSize(text: string): number {
  const [, amount, prefix = "", binary] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/i.exec(text) ?? [];
  if (amount === undefined) throw new InvalidArgumentError("Give a size, such as 500MB or 2GB.");
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** BYTE_PREFIXES.indexOf(prefix.toLowerCase()));
}

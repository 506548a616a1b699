const QUARTER_HOUR_MS = 15 * 60_000;
const QUARTERS_IN_A_DAY = 96;

/** How a UTC day lies in a time zone: it is the local day `before` until `midnight`, and `after` from then on. */
export interface DayInZone {
  utc: string;
  midnight: string;
  before: string;
  after: string;
}

/**
 * The quarter of an hour that a time is in, in UTC: `2026-01-31T09:45`, or `2026-01-31T09` on the hour. Every time
 * zone's days begin at the start of one, and they sort as text.
 */
export function quarterHourOf(time: number): string {
  const start = new Date(time - (time % QUARTER_HOUR_MS));
  return start.toISOString().slice(0, "2026-01-31T09:45".length).replace(/:00$/, "");
}

export function isTimeZone(name: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone: name }));
  } catch {
    return false;
  }
}

export function daysInZone(utcDays: string[], timeZone: string): DayInZone[] {
  const calendar = new Intl.DateTimeFormat("en-US", {
    timeZone,
    year: "numeric",
    month: "2-digit",
    day: "2-digit",
  });
  const dayAt = (time: number) => calendar.format(time).replace(/(\d+)\/(\d+)\/(\d+)/, "$3-$1-$2");
  return utcDays.map((utc) => {
    const start = Date.parse(utc);
    const quarters = Array.from({ length: QUARTERS_IN_A_DAY }, (_, index) => start + index * QUARTER_HOUR_MS);
    const before = dayAt(start);
    const midnight = quarters.find((time) => dayAt(time) !== before) ?? start;
    return { utc, midnight: quarterHourOf(midnight), before, after: dayAt(midnight) };
  });
}

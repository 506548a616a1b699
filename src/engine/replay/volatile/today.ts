import type { TextRule } from "./text-rules.ts";

/** A date or time is no difference where the recording has its own present, and the replay has today's. */

/** When a run took place, in milliseconds since 1970. */
export interface Period {
  from: number;
  to: number;
}

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
/** A shell may have read the clock for the command line, just before the run began. */
const SLACK_MS = 5000;
/** A tape from elsewhere may claim any length. */
const MAX_DAYS = 400;

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

const MONTH = String.raw`(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b`;
const DAY_OF_MONTH = String.raw`\d\d?(?:st|nd|rd|th)?`;
const YEAR = String.raw`(?:\.?,?[ -]\d{4})`;
const DATE = new RegExp(
  [
    String.raw`(?<!\d)(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?!\d)`,
    String.raw`(?: {1,2}|\b)${DAY_OF_MONTH}(?: of|\.)?[ -]${MONTH}${YEAR}?`,
    String.raw`\b${MONTH}(?:\.? {1,2}${DAY_OF_MONTH}\b${YEAR}?|${YEAR})`,
    String.raw`\b(?:sun|mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?)(?:day)?\b`,
    String.raw`(?<![\w.])20\d\d(?:\d{4})?(?!\d)`,
  ].join("|"),
  "gi",
);
const TIME =
  /(?:(?<=\d{4}-\d\d-\d\d)[ T]|(?<![\d:]))\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[AaPp][Mm]\b)?(?: ?(?:Z|UTC|[A-Z]{2,3}T)\b)?(?: ?[+-]\d\d:?\d\d)?/g;
const EPOCH = /(?<![\w.])[12]\d{9}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\w)/g;

/** Moves an instant so that its UTC fields read as a zone's clock. A replay's local zone is the recorded one. */
const ZONES = [(ms: number) => ms, (ms: number) => ms - new Date(ms).getTimezoneOffset() * MINUTE];

export function todayRules(recording: Period, replay: () => Period): TextRule[] {
  const common = {
    reason: "date",
    message: "today's date or time stands for that of the recording",
  } as const;
  const periodsIn = (zone: (ms: number) => number) =>
    [recording, replay()].map(({ from, to }) => ({ from: zone(from - SLACK_MS), to: zone(to) })) as [
      Period,
      Period,
    ];
  return [
    {
      ...common,
      pattern: TIME,
      allows: (recorded, actual) =>
        ZONES.map(periodsIn).some(([then, now]) => isTimeIn(recorded, then) && isTimeIn(actual, now)),
    },
    {
      ...common,
      pattern: EPOCH,
      allows: (recorded, actual) => isEpochIn(recorded, recording) && isEpochIn(actual, replay()),
    },
    {
      ...common,
      pattern: DATE,
      allows: (recorded, actual) =>
        ZONES.map(periodsIn).some(([then, now]) => {
          const forms = formsIn(actual, now);
          return formsIn(recorded, then).some((form) => forms.includes(form));
        }),
    },
  ];
}

/** The forms, by their index in `formsOf`, in which `text` names a day of the period. */
function formsIn(text: string, { from, to }: Period): number[] {
  const parts = (text.toLowerCase().match(/\d+|[a-z]{3,}/g) ?? [])
    .map((part) => (/\d/.test(part) ? Number(part) : part.slice(0, 3)))
    .join();
  const [first, last] = [Math.floor(from / DAY), Math.floor(to / DAY)];
  const days = Array.from({ length: Math.min(last - first + 1, MAX_DAYS) }, (_, index) => first + index);
  return days.flatMap((day) =>
    formsOf(new Date(day * DAY)).flatMap((form, index) => (form.join() === parts ? index : [])),
  );
}

/** The parts of a date in each usual order, without the punctuation between them. */
function formsOf(date: Date): unknown[][] {
  const [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()];
  const name = MONTHS[month - 1];
  return [
    [year, month, day],
    [year * 10_000 + month * 100 + day],
    [month, day, year],
    [month, day, year % 100],
    [day, month, year],
    [day, month, year % 100],
    [name, day, year],
    [day, name, year],
    [name, day],
    [day, name],
    [name, year],
    [year],
    [WEEKDAYS[date.getUTCDay()]],
  ];
}

function isTimeIn(text: string, { from, to }: Period): boolean {
  const [hours = 0, minutes = 0] = (text.match(/\d+/g) ?? []).map(Number);
  const half = /([ap])m/i.exec(text)?.[1]?.toLowerCase();
  const time = (half ? (hours % 12) + (half === "p" ? 12 : 0) : hours) * HOUR + minutes * MINUTE;
  // Some agents round the time that follows a date down to the hour, for the sake of the prompt cache.
  const unit = minutes === 0 && /^[ T]/.test(text) ? HOUR : MINUTE;
  const start = from - (from % unit);
  return start + ((time - (start % DAY) + DAY) % DAY) <= to;
}

/** The first ten digits are the seconds, whatever the unit. */
function isEpochIn(text: string, { from, to }: Period): boolean {
  const ms = Number(text.slice(0, 10)) * 1000;
  return ms >= from - SLACK_MS && ms <= to;
}

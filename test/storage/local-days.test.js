import { expect, test } from "vitest";
import { daysInZone, quarterHourOf } from "../../src/storage/catalog/local-days.ts";

test.each([
  ["UTC", "2026-05-04T23:59Z", "2026-05-04"],
  ["Asia/Kolkata", "2026-05-04T18:29Z", "2026-05-04"],
  ["Asia/Kolkata", "2026-05-04T18:30Z", "2026-05-05"],
  ["Asia/Kathmandu", "2026-05-04T18:15Z", "2026-05-05"],
  ["America/New_York", "2026-03-08T04:59Z", "2026-03-07"],
  ["America/New_York", "2026-03-09T04:00Z", "2026-03-09"],
  ["Europe/London", "2026-03-29T23:00Z", "2026-03-30"],
])("in %s, %s is on %s", (zone, time, day) => {
  const [{ midnight, before, after }] = daysInZone([time.slice(0, 10)], zone);
  expect(quarterHourOf(Date.parse(time)) < midnight ? before : after).toBe(day);
});

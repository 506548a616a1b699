import { describe, expect, test } from "vitest";
import { RetakeError } from "../../src/base/errors.ts";
import { createImporter, FIXTURE_NAMES, fromLines, readFixture, recordsOf } from "./support.js";

describe("fuzzing gives a readable run or a clean error", () => {
  const ROUNDS = Number(process.env.RETAKE_FUZZ_ROUNDS ?? 40);
  const ODD = [
    null,
    true,
    0,
    -1,
    1.5,
    1e308,
    "",
    "x",
    "__proto__",
    "../x\0",
    [],
    [null],
    [[]],
    {},
    { toString: 1 },
  ];

  function seeded(seed) {
    let state = seed;
    return (below) => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
      return Math.floor((state / 2 ** 32) * below);
    };
  }

  function* places(holder) {
    for (const [key, value] of Object.entries(holder)) {
      yield [holder, key];
      if (typeof value === "object" && value !== null) yield* places(value);
    }
  }

  function withOddValues(records, random) {
    const copy = structuredClone(records);
    const all = [...places(copy)];
    for (let edits = 1 + random(3); edits > 0; edits--) {
      const [holder, key] = all[random(all.length)];
      const [otherHolder, otherKey] = all[random(all.length)];
      holder[key] = structuredClone(
        [undefined, otherHolder[otherKey], ODD[random(ODD.length)], ODD[random(ODD.length)]][random(4)],
      );
    }
    return copy.map((record) => JSON.stringify(record)).join("\n");
  }

  function withOddBytes(records, random) {
    const bytes = Buffer.from(records.map((record) => JSON.stringify(record)).join("\n"));
    bytes[random(bytes.length)] = random(256);
    return random(3) === 0 ? bytes.subarray(0, random(bytes.length)) : bytes;
  }

  async function fuzz({ importBytes, readBack }, records, format) {
    const random = seeded(JSON.stringify(records).length);
    const outcomes = new Set();
    for (let round = 0; round < ROUNDS; round++) {
      const data = (round % 4 === 0 ? withOddBytes : withOddValues)(records, random);
      const result = await importBytes(data, round % 2 ? { format } : {}).catch((error) => {
        if (!(error instanceof RetakeError)) throw new Error(`at ${data}`, { cause: error });
        expect(error.message).toMatch(/^input:/);
      });
      for (const { header } of result?.runs ?? []) await readBack(header.id);
      outcomes.add(result ? "imported" : "refused");
    }
    expect([...outcomes].sort()).toEqual(["imported", "refused"]);
  }

  test.each(FIXTURE_NAMES)("%s", async (name) => {
    const importer = createImporter();
    const { format } = await importer.importBytes(readFixture(name));
    await fuzz(importer, recordsOf(name), format);
  });

  test.each([
    ["tape", "claude-code/session.jsonl"],
    ["tape", "messages.json"],
    ["atif", "openhands.json"],
  ])("our own %s export of %s", async (format, name) => {
    const importer = createImporter();
    const { runs } = await importer.importBytes(readFixture(name));
    const exported = (await importer.readBack(runs[0].header.id))[format];
    await fuzz(importer, format === "tape" ? fromLines(exported) : [JSON.parse(exported)], format);
  });
});

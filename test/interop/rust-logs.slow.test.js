import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { RetakeError } from "../../src/base/errors.ts";
import { importRuns } from "../../src/interop/import.ts";
import { EXPORTERS, findFormat } from "../../src/interop/registry.ts";
import { Store } from "../../src/storage/store.ts";
import { goldenPath, goldenRows } from "../support/golden.js";
import { createProject } from "../support/project.js";
import { hasShared } from "../support/shared.js";

const LOGS = {
  decisions: [
    '{"id":"d","timestamp":"1700000000000000001","options":["a","b"],"chosen":"c","rationale":"Why not","outcome":"fine","meta":{"n":18446744073709551615,"x":1.0}}\n',
    '{"id":"d","timestamp":"1700000001000000000","options":[],"chosen":"a","rationale":"","meta":null}\n',
  ].join(""),
  envelopes: [
    '{"timestamp_ms":1700000000500,"correlation_id":null,"event":{"kind":"tool_invoked","tool_id":"search","args_hash":18446744073709551614,"elapsed_ms":40,"ok":false}}\n',
    '{"timestamp_ms":1700000001000,"correlation_id":"c","run_id":"r","tags":["t"],"event":{"kind":"agent_turn","agent_id":"a","input_tokens":12,"output_tokens":3,"reasoning_tokens":1,"cached_tokens":8,"finish_reason":"stop","elapsed_ms":1000}}\n',
  ].join(""),
};

const root = mkdtempSync(join(tmpdir(), "retake-rust-logs-"));
afterAll(() => rmSync(root, { recursive: true }));

async function roundTrip(format, text) {
  const store = new Store({ dir: mkdtempSync(join(root, "store-")) });
  const { runs } = await importRuns(store, { name: "log.jsonl", data: Buffer.from(text) }, { format });
  const tape = store.open(runs[0].header.id);
  try {
    let written = "";
    for await (const chunk of findFormat(EXPORTERS, format).write({ tape, store }, {})) written += chunk;
    return written;
  } finally {
    tape.close();
  }
}

test("a decision log is one run that why explains, and a grown log replaces it", async () => {
  const project = createProject({
    "log.jsonl": LOGS.decisions.split("\n")[0].replace('"outcome":"fine",', ""),
  });
  const [before] = await project.json(["import", "log.jsonl"]);
  project.write("log.jsonl", LOGS.decisions);
  const [after] = await project.json(["import", "log.jsonl"]);
  expect(after.id).toBe(before.id);
  expect((await project.json(["show", after.id])).decisions).toMatchObject([
    { chosen: "c", outcome: "fine" },
    { chosen: "a", outcome: null },
  ]);
  expect((await project.retake(["why", after.id])).stdout).toMatch(
    /Why not\s+meta +\{"n":18446744073709551615,/,
  );
});

test("an envelope log has steps and totals", async () => {
  const project = createProject({ "log.jsonl": LOGS.envelopes });
  const [{ id }] = await project.json(["import", "log.jsonl"]);
  expect(await project.json(["show", id])).toMatchObject({
    createdAt: new Date(1700000000000).toISOString(),
    totals: { modelCalls: 1, toolCalls: 1, inputTokens: 12, cacheReadTokens: 8, costUsd: null },
    steps: [{ name: "search", status: "error" }, { kind: "model" }],
  });
  expect((await project.retake(["stats"])).stdout).toMatch(/total +1 +12 +3 /);
});

describe.each(Object.entries(LOGS))("%s", (format, log) => {
  test("round-trips, however the file was saved", async () => {
    expect(await roundTrip(format, log)).toBe(log);
    expect(
      await roundTrip(format, `\ufeff\r\n${log.replaceAll("\n", "\r\n\r\n").replaceAll('{"', '{\n  "')}`),
    ).toBe(log);
  });

  test("a long base64 string, which tapes store apart, comes back", async () => {
    const long = log.replace('"c"', `"${Buffer.from("0123456789".repeat(2000)).toString("base64")}"`);
    expect(await roundTrip(format, long)).toBe(long);
  });

  test("damage gives a clean error, or a log that then round-trips", async () => {
    const pieces = fc.constantFrom(
      "",
      '"',
      "null",
      "-1",
      "1e999",
      "{}",
      "[",
      "\\ud800",
      "\n",
      "9".repeat(30),
      ",",
    );
    const property = fc.asyncProperty(fc.nat(log.length), fc.nat(12), pieces, async (at, length, piece) => {
      const result = await roundTrip(format, log.slice(0, at) + piece + log.slice(at + length)).catch(
        (error) => error,
      );
      if (typeof result === "string") expect(await roundTrip(format, result)).toBe(result);
      else
        expect([result instanceof RetakeError, result.message]).toEqual([
          true,
          expect.stringMatching(/^log\.jsonl:/),
        ]);
    });
    await fc.assert(property, { seed: 6, numRuns: 150 });
  });
});

describe.skipIf(!hasShared)("against the Rust crates", () => {
  test.each([
    ["decisions.jsonl", "decisions"],
    ["decisions-live.jsonl", "decisions"],
    ["envelopes.jsonl", "envelopes"],
  ])("%s round-trips unchanged through the command line", async (name, format) => {
    const project = createProject();
    const [{ id }] = await project.json(["import", goldenPath(name)]);
    const { stdout } = await project.retake(["export", id, "--format", format]);
    expect(stdout).toBe(readFileSync(goldenPath(name), "utf8"));
  });

  const cases = goldenRows("reader-cases.jsonl").filter(({ format }) => format === "envelopes");
  test.each(cases)("$name", async ({ format, input, accepted, rewritten }) => {
    if (accepted) expect(await roundTrip(format, input)).toBe(rewritten);
    else await expect(roundTrip(format, input)).rejects.toThrow(/^log\.jsonl:1: /);
  });
});

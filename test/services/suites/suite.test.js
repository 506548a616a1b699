import { lstatSync, readFileSync, symlinkSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { runCheck } from "../../../src/services/check-command.ts";
import { findTapes } from "../../../src/services/suites/find-tapes.ts";
import { junitXml } from "../../../src/services/suites/junit.ts";
import { runCases, suiteRules } from "../../../src/services/suites/suite.ts";
import { scratchFolder } from "../../support/scratch.js";

const scoring = (name, score) => ({ name, run: vi.fn(async () => score) });

test.each(["missing", ".", "*.retake"])("the path %s, which matches no tape, is an error", (path) => {
  expect(() => findTapes([path], scratchFolder({ "notes.txt": "" })("."))).toThrow("No tapes were found");
});

test("JUnit XML holds no character that XML forbids", () => {
  const text = 'a"\n\0\ud800\uffff😀]]>';
  const problem = { kind: "failure", type: "diverged", message: text, detail: text };
  const xml = junitXml("retake", [{ name: "x", durationMs: 1500, problem }]);
  expect(xml).toContain('message="a&quot;&#10;\\u0000\\ud800\\uffff😀]]&gt;"');
  expect(xml).toContain('time="1.500"');
});

test("a baseline in which no case passed is not saved", async () => {
  const saveBaseline = scratchFolder({ "base.json": "earlier" })("base.json");
  const { gate } = await runCases([scoring("a", false)], suiteRules({ saveBaseline }));
  expect(gate).toMatchObject({ blocked: true, reason: expect.stringContaining("no case passed") });
  expect(readFileSync(saveBaseline, "utf8")).toBe("earlier");
});

test("a baseline is saved through a link", async () => {
  const pathOf = scratchFolder({ "real.json": "" });
  symlinkSync(pathOf("real.json"), pathOf("link.json"));
  await runCases([scoring("a", true), scoring("b", 0.25)], suiteRules({ saveBaseline: pathOf("link.json") }));
  expect(JSON.parse(readFileSync(pathOf("real.json")))).toEqual({ passRate: 0.5, cases: { a: 1, b: 0 } });
  expect(lstatSync(pathOf("link.json")).isSymbolicLink()).toBe(true);
});

test("a check that cannot be run stops the suite", async () => {
  const run = () => runCheck("no-such-check", { run: "", stdout: "", exitCode: 0 }, { store: { dir: "" } });
  const later = scoring("b", true);
  await expect(runCases([{ name: "a", run }, later], suiteRules({}))).rejects.toThrow("could not be run");
  expect(later.run).not.toHaveBeenCalled();
});

test("a tolerance above 1 is refused", () => {
  expect(() => suiteRules({ tolerance: 5 })).toThrow("from 0 to 1");
});

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe } from "vitest";
import { testStorage } from "./sql-suite.js";

const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
afterAll(() => rmSync(dir, { recursive: true }));

let databases = 0;
describe("storage on SQLite", () => testStorage(async () => [`sqlite:${join(dir, `${++databases}.db`)}`]));

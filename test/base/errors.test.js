import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { messageOf, RetakeError } from "../../src/base/errors.ts";

test("instanceof RetakeError holds across copies of the package, and a subclass matches only its own", async () => {
  const other = await import("../../src/base/errors.ts?copy");
  class Mine extends RetakeError {}
  const [foreign, mine] = [new other.RetakeError("refused", "No"), new Mine("refused", "No")];
  expect(other.RetakeError).not.toBe(RetakeError);
  const isRetakeError = (error) => error instanceof RetakeError;
  expect([foreign, mine, new Error("No"), null].map(isRetakeError)).toEqual([true, true, false, false]);
  expect([foreign instanceof Mine, mine instanceof Mine]).toEqual([false, true]);
});

test("whatever is thrown has a message", () => {
  const thrown = [runInNewContext('new Error("realm")'), { message: "plain" }, "text", Object.create(null)];
  expect(thrown.map(messageOf)).toEqual(["realm", "plain", "text", "unknown error"]);
});

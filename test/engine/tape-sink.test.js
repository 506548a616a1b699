import { beforeEach, describe, expect, test, vi } from "vitest";
import { warnOnce } from "../../src/base/warn.ts";
import { at, follow, record, replay } from "./harness.js";

vi.mock("../../src/base/warn.ts");
beforeEach(() => vi.mocked(warnOnce).mockClear());

const program = async (io) => [await io.tool("a"), await io.request("b"), io.read("x")].join(" ");

/** Options with which each write fails that `isFailing` picks. */
const failing = (isFailing) => ({
  beforeWrite(event) {
    if (isFailing(event)) throw new Error("ENOSPC");
  },
});
const typesOf = ({ events }) => events.map(({ type }) => type);

describe.each([
  ["cannot be created", ({ type }) => type === "header"],
  ["fails once", ({ type }) => type === "step.response"],
  ["fails from some event on", ({ t }) => t >= 10],
])("where the tape %s", (_how, isFailing) => {
  test("the program goes on", async () => {
    expect((await record(program, failing(isFailing))).value).toBe("a:old b:old 1:old");
  });

  test("a fork goes on", async () => {
    const fork = await follow(await record(program), at(2), program, failing(isFailing));
    expect(fork.value).toBe("a:old b:new 1:new");
  });

  test("there is one warning", async () => {
    await record(program, failing(isFailing));
    expect(vi.mocked(warnOnce).mock.calls).toEqual([[expect.stringContaining("recording stopped (ENOSPC)")]]);
  });
});

test("only a gap and the end follow an event that was lost", async () => {
  const recorded = await record(
    program,
    failing(({ n }) => n === 2),
  );
  expect(typesOf(recorded)).toEqual(["step.start", "step.end", "gap", "run.end"]);
});

test("a tape whose gap cannot be written gets no end", async () => {
  const recorded = await record(
    program,
    failing(({ type, n }) => n === 2 || type === "gap"),
  );
  expect(typesOf(recorded)).toEqual(["step.start", "step.end"]);
});

test("a replay that runs into a gap says so", async () => {
  const { mismatch } = await replay(
    await record(
      program,
      failing(({ n }) => n === 2),
    ),
    program,
  );
  expect(mismatch.advice).toEqual({ type: "tape has a gap", reason: expect.stringContaining("ENOSPC") });
});

test("a result is on the tape before the program sees it", async () => {
  const order = [];
  await record((io) => io.tool("a").then(() => order.push("seen")), {
    beforeWrite: ({ type }) => order.push(type),
  });
  expect(order).toEqual(["header", "step.start", "step.end", "seen", "run.end"]);
});

import { expect, test } from "vitest";
import { AT_DIVERGENCE, at, follow, record, replay } from "./harness.js";

const profiles = [
  { optionalRequests: { quota: { url: "/quota$" }, title: { url: "/side", body: "title" } } },
];

const agent =
  ({ checksQuota, task = "task" }) =>
  async (io) => {
    const quota = checksQuota ? await io.request("quota").catch(() => "offline") : "cached";
    return [quota, await io.model(task), await io.model("more")];
  };
const [checking, cached] = [agent({ checksQuota: true }), agent({})];

test("a recorded optional request is served if it is made", async () => {
  const { value, live, mismatch } = await replay(await record(checking), checking, { profiles });
  expect([value, live, mismatch]).toEqual([["quota:old", "task:old", "more:old"], [], undefined]);
});

test("it is not waited for if it is not made, though any other request is missed", async () => {
  const recorded = await record(checking);
  const { mismatch, elapsed } = await replay(recorded, cached, { profiles });
  expect([mismatch, elapsed]).toEqual([undefined, 0]);
  expect((await replay(recorded, cached)).mismatch).toMatchObject({ step: 1 });
});

test("one that the tape lacks fails as if offline, and reaches nothing", async () => {
  const { value, live, mismatch } = await replay(await record(cached), checking, { profiles });
  expect([value, live, mismatch]).toEqual([["offline", "task:old", "more:old"], [], undefined]);
});

test("one that was recorded last is answered though the program now waits for it first", async () => {
  const recorded = await record(async (io) => [await cached(io), await io.request("quota")]);
  expect((await replay(recorded, checking, { profiles })).value[0]).toBe("quota:old");
});

test("a changed task still diverges, at its own step", async () => {
  const { mismatch } = await replay(await record(checking), agent({ task: "other" }), { profiles });
  expect(mismatch).toMatchObject({ step: 2, reason: "changed" });
});

test.each([
  ["has another body", "side", { job: "work" }],
  ["offers tools", "quota", { tools: [{ name: "sh" }] }],
])("a request to the same address is not optional if it %s", async (_, path, body) => {
  const recorded = await record((io) => io.request(path, { body: JSON.stringify(body) }));
  expect((await replay(recorded, async () => {}, { profiles })).mismatch).toMatchObject({
    reason: "missing",
  });
});

test.each([
  ["is no longer made", checking, cached, 3],
  ["is new", cached, checking, 2],
])("a fork reaches its cut although an optional request %s", async (_, before, now, step) => {
  const { live, mismatch } = await follow(await record(before), at(step), now, { profiles });
  expect([live, mismatch]).toEqual([["more"], undefined]);
});

test("a new optional request is not where a fork at divergence goes live", async () => {
  expect((await follow(await record(cached), AT_DIVERGENCE, checking, { profiles })).live).toEqual([]);
});

test("after the cut it is live", async () => {
  const { live } = await follow(await record(checking), at(1), checking, { profiles });
  expect(live).toEqual(["quota", "task", "more"]);
});

test.each([
  [1, '"given"', "task:new"],
  [2, "quota:old", "given"],
])("a fork's answer for step %i goes to that step alone", async (step, ...expected) => {
  const answer = { step, result: "given" };
  const { value } = await follow(await record(checking), at(step), checking, { profiles, answer });
  expect(value.slice(0, 2)).toEqual(expected);
});

import { expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import { everyKind, SOCKET_URL } from "./every-kind.js";
import { writeRun } from "./tapes.js";

function projectWithEveryKind() {
  const project = createProject();
  writeRun(new Store({ dir: project.store }), everyKind);
  return project;
}

async function printed(...args) {
  const { code, stdout, stderr } = await projectWithEveryKind().retake(args);
  expect(code, stderr).toBe(0);
  return stdout.replace(/ +/g, " ");
}

test("show lists everything that format 2 adds", async () => {
  const text = await printed("show", "last");
  for (const line of [
    'Input request {"path":"/plan","body":"a weekend away"}',
    '1 query select {"sql":"select city from trips"}',
    `2 websocket ${SOCKET_URL} 101`,
    "← 1 sent, 301 received",
    "added plan.md",
    "files changed log.txt",
  ]) {
    expect(text).toContain(line);
  }
});

test("show --step prints the first and last messages of a socket", async () => {
  expect(await printed("show", "last", "--step", "2")).toMatch(
    /\+2ms → \{"subscribe[\s\S]*hour 99: rain\n … 103 messages not shown[\s\S]*← \(3 B of binary data\)\n.*→ close/,
  );
});

test("show --step --raw prints every message of a socket", async () => {
  expect((await printed("show", "last", "--step", "2", "--raw")).trimEnd().split("\n")).toHaveLength(303);
});

test("show --json has the run's input", async () => {
  const { input } = await projectWithEveryKind().json(["show", "last"]);
  expect(input).toEqual({ kind: "request", value: { path: "/plan", body: "a weekend away" } });
});

test.each([
  ["a run's input", "weekend", /user .*weekend/],
  ["an unlisted kind of step", "Bergen", /step 1 .*Bergen/],
  ["a socket's message", "hailstorm", /step 2 .*hailstorm/],
])("search finds %s", async (_, word, hit) => {
  expect(await printed("search", word)).toMatch(hit);
});

test("stats counts only tools as tool calls", async () => {
  const { groups } = await projectWithEveryKind().json(["stats", "--by", "tool"]);
  expect(groups.map(({ key }) => key)).toEqual(["save"]);
});

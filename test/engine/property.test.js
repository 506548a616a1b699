import { expect, test } from "vitest";
import { AT_DIVERGENCE, at, follow, record, replay, startsOf } from "./harness.js";

const SEEDS = Array.from({ length: 12 }, (_, index) => index + 1);

/** Returns a function that gives an integer below its argument. */
function seeded(seed) {
  let state = seed * 7919;
  return (below) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % below;
  };
}

/** A tree of calls, reads and sleeps that run in turn, in parallel, in a race or inside a tool. */
function generate(random, depth = 3) {
  const leaves = ["tool", "syncTool", "request", "failure", "model", "upload", "read", "sleep"];
  if (depth < 3 && (depth === 0 || random(3) === 0)) {
    return { type: leaves[random(leaves.length)], name: `n${random(3)}`, ms: random(40) };
  }
  const type = depth === 3 ? "series" : ["series", "all", "all", "race", "inside"][random(5)];
  const children = Array.from({ length: 2 + random(2) }, () => generate(random, depth - 1));
  return {
    type,
    name: "outer",
    children: depth === 3 ? [{ type: "tool", name: "first" }, ...children] : children,
  };
}

/** Each call's arguments depend on the order of all results before it, so any change of order shows. */
function programOf(tree) {
  async function run(io, node, seen) {
    const { type, name, ms, children } = node;
    const args = `${seen.length} ${seen.at(-1)}${node.edit ?? ""}`;
    const start = () => children.map((child) => run(io, child, seen));
    const series = async (scope, list) => {
      for (const child of children) await run(scope, child, list);
      return list.length;
    };
    const actions = {
      series: () => series(io, seen),
      all: () => Promise.all(start()).then(() => "all"),
      race: () => Promise.race(start()).then(() => "race"),
      inside: () => io.tool(name, { args, body: (inner) => series(inner, []) }),
      tool: () => io.tool(name, { args, ms }),
      syncTool: () => io.syncTool(`sync ${name}`, args),
      request: () => io.request(name, { body: args, ms }),
      failure: () => io.request(name, { body: args, ms, status: 500 }).catch(({ message }) => message),
      model: () => io.model(args),
      upload() {
        const upload = io.upload(name);
        upload.write(args);
        upload.end();
        return upload.reply;
      },
      read: () => io.read(name),
      sleep: () => io.sleep(ms, name),
    };
    seen.push(String(await actions[type]()).slice(-20));
  }
  return async (io) => {
    const seen = [];
    await run(io, tree, seen);
    // The losers of races go on adding to the list.
    return seen;
  };
}

/** The nodes that are steps outside any tool. */
function stepsIn(node) {
  if (["series", "all", "race"].includes(node.type)) return node.children.flatMap(stepsIn);
  return node.type === "read" || node.type === "sleep" ? [] : [node];
}

const MUTATIONS = {
  "changes a call's arguments": () => ({ edit: "!" }),
  "leaves a call out": () => ({ type: "read" }),
  "makes a call twice": (node) => ({ type: "all", children: [{ ...node }, { ...node }] }),
};

async function forEachProgram(check) {
  for (const seed of SEEDS) {
    const random = seeded(seed);
    const tree = generate(random);
    await check({ tree, random, recorded: await record(programOf(tree)), label: `seed ${seed}` });
  }
}

test("a random program replays identically with no live call", () =>
  forEachProgram(async ({ tree, recorded, label }) => {
    const { value, live, mismatch } = await replay(recorded, programOf(tree));
    expect(value.length, label).toBeGreaterThan(3);
    expect({ value, live, mismatch }, label).toEqual({
      value: recorded.value,
      live: [],
      mismatch: undefined,
    });
  }));

test.each(Object.keys(MUTATIONS))("a random program that %s diverges with no live call", (mutation) =>
  forEachProgram(async ({ tree, random, recorded, label }) => {
    const steps = stepsIn(tree);
    const node = steps[random(steps.length)];
    Object.assign(node, MUTATIONS[mutation](node));
    const { live, mismatch } = await replay(recorded, programOf(tree));
    expect({ live, mismatch }, label).toEqual({ live: [], mismatch: expect.any(Object) });
  }),
);

test("a fork of a random program at a random step replays identically", () =>
  forEachProgram(async ({ tree, random, recorded, label }) => {
    const fork = await follow(recorded, at(1 + random(startsOf(recorded).length)), programOf(tree));
    expect(fork.mismatch, label).toBeUndefined();
    const { value, live, mismatch } = await replay(fork, programOf(tree));
    expect({ value, live, mismatch }, label).toEqual({ value: fork.value, live: [], mismatch: undefined });
  }));

test("a fork at divergence of an unchanged random program makes no live call", () =>
  forEachProgram(async ({ tree, recorded, label }) => {
    const { value, live } = await follow(recorded, AT_DIVERGENCE, programOf(tree));
    expect({ value, live }, label).toEqual({ value: recorded.value, live: [] });
  }));

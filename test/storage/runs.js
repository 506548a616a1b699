// Tapes with known contents, and the questions that every catalog must answer alike about them.
import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allRuns, withLinkedRuns } from "../../src/storage/catalog/pages.ts";
import { createHeader } from "../../src/tape/writer.ts";

export const PRICES = { "acme-large": { input: 10, output: 20, cacheRead: 1 } };

export const lines = (values) => Buffer.from(values.map((value) => `${JSON.stringify(value)}\n`).join(""));
export const message = (role, text) => ({ role, parts: [{ type: "text", text }] });

export function modelStep(
  n,
  { model = "acme-large", messages = [], reply = "", ms = 100, usage = {}, ...start } = {},
) {
  const zero = { cacheReadTokens: 0, cacheWriteTokens: 0, reasoningTokens: 0 };
  const counts = usage && { inputTokens: 1000, outputTokens: 100, ...zero, ...usage };
  const body = { text: JSON.stringify({ model, messages, tools: [], settings: {} }) };
  const answer = {
    id: null,
    model,
    parts: [{ type: "text", text: reply }],
    finishReason: "stop",
    usage: counts,
  };
  return [
    { type: "step.start", t: 0, n, kind: "model", body, ...start },
    { type: "step.end", t: ms, n, outcome: "ok", reply: answer },
  ];
}

export function toolStep(n, name, { args = {}, result = null, error, ms = 10 } = {}) {
  const ending = error
    ? { outcome: "error", error: { name: "Error", message: error } }
    : { outcome: "ok", result };
  return [
    { type: "step.start", t: 0, n, kind: "tool", name, args },
    { type: "step.end", t: ms, n, ...ending },
  ];
}

/** A run's plain tape. `status: null` leaves it without an end. */
export function tapeOf({
  events = [],
  status = "completed",
  createdAt = "2026-03-01T10:00:00.000Z",
  ...header
}) {
  const end = status ? [{ type: "run.end", t: 1000, status }] : [];
  return lines([createHeader({ createdAt, ...header }), ...events.flat(), ...end]);
}

export function addRun(store, run) {
  const path = store.scratchPath();
  writeFileSync(path, tapeOf(run));
  store.adopt(path, createHeader(run));
}

export async function readAll(store, id) {
  let bytes = Buffer.alloc(0);
  for (let piece; piece?.length !== 0; bytes = Buffer.concat([bytes, piece])) {
    piece = await store.read(id, bytes.length);
  }
  return bytes;
}

const asked = [message("system", "You are a café's clerk"), message("user", "Refund order ORD-1042 please")];
const found = {
  role: "tool",
  parts: [{ type: "tool_result", id: "1", result: '{"note": "first\\nwalrus"}' }],
};
const decision = {
  type: "decision",
  t: 5,
  id: "d",
  timestamp: "1",
  options: ["pay", "deny"],
  chosen: "pay",
  meta: "{}",
};

export const RUNS = [
  {
    id: "refund1",
    name: "refund",
    tags: ["prod", "eu"],
    createdAt: "2026-03-01T10:00:00.000Z",
    events: [
      modelStep(1, { messages: asked, reply: "Looking it up", ms: 100 }),
      toolStep(2, "lookup", { args: { city: "東京タワー" }, result: { note: "first\nwalrus" } }),
      { ...decision, rationale: "Under the threshold" },
      modelStep(3, {
        messages: [...asked, message("assistant", "Looking it up"), found],
        reply: "Refunded\0 in full",
        ms: 300,
        usage: { cacheReadTokens: 500 },
      }),
    ],
  },
  {
    id: "refund2",
    name: "refund-100%",
    tags: ["prod"],
    createdAt: "2026-03-02T10:00:00.000Z",
    status: "failed",
    forkedFrom: { run: "refund1", step: 2 },
    events: [modelStep(1, { reused: true }), toolStep(2, "lookup", { error: "Gateway timeout", ms: 30 })],
  },
  {
    id: "worker1",
    createdAt: "2026-03-02T10:00:00.000Z",
    parent: { run: "refund2", key: "worker" },
    events: [
      modelStep(1, { model: "home-made", ms: 200 }),
      modelStep(2, { model: "home-made", usage: null, ms: 400 }),
    ],
  },
];

const orders = Array.from({ length: 600 }, (_, n) => `order ${1000 + n} shipped`).join("\n");

/** Each is a text, the queries that find it, and some that do not. */
const SEARCHES = [
  [orders, ['"order 1590"', '"1590 shipped order"', "order-159"], ['"shipped 1590"']],
  ["这个问题很难，调用API失败", ["问题", "难", "api"], ["题问"]],
  ["サーバーでエラー503、ユーザーIDが不正", ["503", "ID", "ユーザー", "ﾕｰｻﾞｰ"], ["ユーサー"]],
  ["開始ﾊﾟｽﾜｰﾄﾞ認証 ＯＫ", ["パスワード", "ﾊﾟｽ", "ok"], ["バス"]],
  [`주문번호를 SDK로 ${"사람은".normalize("NFD")}`, ["번호", "사람", '"sdk"'], ["호번", "살"]],
  ["rated⭐ by 👍🏽 staff ❤️love 🇩🇪🇸🇪", ["⭐", "👍", "👍🏽", "❤", '"❤️ love"', "🇸🇪"], ["👍🏿", "🇪🇸"]],
  ["step ⑴ of ﷺ", ['"⑴"', "ﷺ"], ['"⑵"']],
];

/** `catalogOf(run)` resolves to a catalog of just that run. */
export function testSingleRuns(catalogOf) {
  test("a refused call leaves no figure open, and a call without usage does", async () => {
    const refused = modelStep(1, { usage: null }).toSpliced(1, 0, {
      type: "step.response",
      t: 1,
      n: 1,
      status: 429,
      headers: [],
    });
    const catalog = await catalogOf({ id: "a", events: [refused, modelStep(2, { usage: null })] });
    expect((await catalog.stats({ by: "day" })).total).toMatchObject({
      calls: 2,
      unpricedCalls: 1,
      uncountedCalls: 1,
    });
  });

  test("finds values to filter by in either case of any script, in byte order", async () => {
    const catalog = await catalogOf({ id: "a", tags: ["élan", "Zèle ÉLAN", "elan", "ОШИБКА"] });
    const tags = async (text) => (await catalog.facets(text)).tags.map(({ value }) => value);
    expect(await tags("Élan")).toEqual(["Zèle ÉLAN", "élan"]);
    expect(await tags("ошиб")).toEqual(["ОШИБКА"]);
  });

  test("finds late phrases, short words of unspaced scripts, and emoji", async () => {
    const events = SEARCHES.map(([result], index) => toolStep(index + 1, "read", { result }));
    const catalog = await catalogOf({ id: "a", events });
    const found = async (text) =>
      (await catalog.search({ text, limit: 10 })).hits.map(({ step, highlights }) => [
        step,
        highlights.length > 0,
      ]);
    for (const [index, [, matching, others]] of SEARCHES.entries()) {
      for (const text of matching) expect(await found(text), text).toEqual([[index + 1, true]]);
      for (const text of others) expect(await found(text), text).toEqual([]);
    }
  });
}

/** `catalog()` gives a catalog of just `RUNS`, with `PRICES`. */
export function testQueries(catalog) {
  const ids = async (filter) => (await catalog().runs({ ...filter, limit: 10 })).runs.map(({ id }) => id);
  const places = async (text, filter) =>
    (await catalog().search({ text, limit: 10, ...filter })).hits.map(
      ({ run, step, kind }) => `${run} ${step} ${kind}`,
    );

  test("filters runs, newest first", async () => {
    const day2 = Date.parse("2026-03-02T10:00:00Z");
    const cases = [
      [{}, ["worker1", "refund2", "refund1"]],
      [{ name: "refund" }, ["refund1"]],
      [{ name: "ref*" }, ["refund2", "refund1"]],
      [{ name: "REF*" }, []],
      [{ name: "*%" }, ["refund2"]],
      [{ name: "refun_*" }, []],
      [{ name: "'; drop table runs; --\0" }, []],
      [{ tags: ["prod"] }, ["refund2", "refund1"]],
      [{ tags: ["prod", "eu"] }, ["refund1"]],
      [{ status: "failed" }, ["refund2"]],
      [{ model: "home*" }, ["worker1"]],
      [{ tool: "lookup" }, ["refund2", "refund1"]],
      [{ since: day2 }, ["worker1", "refund2"]],
      [{ until: day2 }, ["refund1"]],
      [{ minCostUsd: 0.015 }, ["refund1"]],
      [{ maxCostUsd: 0.015 }, ["refund2"]],
      [{ forkOf: ["refund1"] }, ["refund2"]],
      [{ forkOf: null, startedBy: null }, ["refund1"]],
      [{ errors: true }, ["refund2"]],
      [{ errors: false, tool: "lookup" }, ["refund2", "refund1"]],
      [{ errors: true, tool: "look*" }, ["refund2"]],
      [{ errors: true, tool: "other" }, []],
      [{ ranModel: "acme-large" }, ["refund1"]],
      [{ ranTool: "lookup" }, ["refund2", "refund1"]],
      [{ ids: [] }, []],
      [{ idPrefix: "wor" }, ["worker1"]],
    ];
    for (const [filter, expected] of cases) {
      expect(await ids(filter), JSON.stringify(filter)).toEqual(expected);
      expect(await catalog().count(filter)).toBe(expected.length);
    }
    expect(await withLinkedRuns(catalog(), ["refund2"])).toEqual(["refund2", "worker1"]);
  });

  test("pages through runs that started at the same moment", async () => {
    const first = await catalog().runs({ limit: 1 });
    const rest = [];
    for await (const { id } of allRuns(catalog(), {}, first.next)) rest.push(id);
    expect([first.runs[0].id, ...rest]).toEqual(["worker1", "refund2", "refund1"]);
    expect((await catalog().runs({ limit: 3 })).next).toBeNull();
    await expect(catalog().runs({ limit: 1, cursor: "nonsense" })).rejects.toThrow("not a position");
  });

  test("pages through runs by a figure, with the unknown last", async () => {
    for (const [sort, expected] of Object.entries({
      cost: ["refund1", "refund2", "worker1"],
      tokens: ["refund1", "worker1", "refund2"],
      duration: ["worker1", "refund2", "refund1"],
    })) {
      const found = [];
      for (let cursor; cursor !== null; ) {
        const { runs, next } = await catalog().runs({ sort, limit: 1, cursor });
        found.push(...runs.map(({ id }) => id));
        cursor = next;
      }
      expect(found, sort).toEqual(expected);
    }
  });

  test("finds the values to filter by that hold a text", async () => {
    expect((await catalog().facets("D-100%")).names).toEqual([{ value: "refund-100%", runs: 1 }]);
    expect((await catalog().facets("_")).names).toEqual([]);
  });

  test("finds each message once, at the step where it first appears", async () => {
    const cases = [
      ["ord-1042", ["refund1 1 user"]],
      ["please ORD", ["refund1 1 user"]],
      ['"please ORD"', []],
      ['"looking it"', ["refund1 1 assistant"]],
      ['"look"', []],
      ["CAFE", ["refund1 1 system"]],
      ["walrus", ["refund1 2 tool_result"]],
      ["京タ", ["refund1 2 tool_call"]],
      ["threshold", ["refund1 2 decision"]],
      ["refunded full", ["refund1 3 assistant"]],
      ["gateway", ["refund2 2 error"]],
      ["100", ["refund2 null name"]],
      ["walrus OR NEAR(a b) * \" ' \\ & | ! :*", []],
      ["*", []],
    ];
    for (const [text, expected] of cases) expect(await places(text), text).toEqual(expected);
    expect(await places("lookup", { status: "failed" })).toEqual(["refund2 2 tool_call"]);

    const page = await catalog().search({ text: "lookup", limit: 1 });
    expect(page).toMatchObject({ hasMore: true, hits: [{ run: "refund2", highlights: [[0, 6]] }] });
    expect(await places("lookup", { offset: 1 })).toEqual(["refund1 2 tool_call"]);
  });

  test("sums only the known figures of calls that were really made", async () => {
    const byModel = await catalog().stats({ by: "model" });
    expect(byModel.groups).toMatchObject([
      {
        key: "acme-large",
        calls: 2,
        inputTokens: 2000,
        cacheHitRate: 0.25,
        unpricedCalls: 0,
        p50Ms: 100,
        p95Ms: 300,
      },
      { key: "home-made", calls: 2, inputTokens: 1000, costUsd: null, unpricedCalls: 2 },
    ]);
    expect(byModel.total).toMatchObject({ runs: 2, calls: 4, toolCalls: 0, p50Ms: 200, p95Ms: 400 });
    expect(byModel.total.costUsd).toBeCloseTo(0.012 + 0.0075, 9);

    const calls = async (query) =>
      (await catalog().stats(query)).groups.map(({ key, calls }) => [key, calls]);
    const [lookup] = (await catalog().stats({ by: "tool" })).groups;
    expect(lookup).toMatchObject({ key: "lookup", calls: 2, errorRate: 0.5, inputTokens: null, p95Ms: 30 });
    expect(await calls({ by: "tag" })).toEqual([
      ["prod", 4],
      ["eu", 3],
      [null, 2],
    ]);
    expect((await catalog().stats({ by: "tag" })).total.calls).toBe(6);
    expect(await calls({ by: "name", tags: ["prod"] })).toEqual([
      ["refund", 3],
      ["refund-100%", 1],
    ]);
    expect(await calls({ by: "day" })).toEqual([
      ["2026-03-01", 3],
      ["2026-03-02", 3],
    ]);
    expect(await calls({ by: "day", timeZone: "Pacific/Kiritimati" })).toEqual([
      ["2026-03-02", 3],
      ["2026-03-03", 3],
    ]);
    expect(await calls({ by: "hour", model: "acme-large" })).toEqual([["2026-03-01T10", 2]]);
    expect((await catalog().stats({ by: "day", name: "none" })).total).toMatchObject({
      calls: 0,
      errorRate: null,
    });
  });

  test("counts the values to filter by", async () => {
    expect(await catalog().facets()).toMatchObject({
      tags: [
        { value: "prod", runs: 2 },
        { value: "eu", runs: 1 },
      ],
      statuses: [
        { value: "completed", runs: 2 },
        { value: "failed", runs: 1 },
      ],
      tools: [{ value: "lookup", runs: 2 }],
    });
  });
}

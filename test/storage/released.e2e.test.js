// The fixtures were written by the first release: a store's folder, a SQLite team database, and that release's API
// replies about them. Never change them. The PostgreSQL counterpart is in postgres.e2e.test.js.
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { chatSpan, postSpans, span, startReplica } from "../support/team.js";

const FIXTURES = new URL("../fixtures/stores/v1/", import.meta.url);
const readJson = (name) => JSON.parse(readFileSync(new URL(name, FIXTURES), "utf8"));
const ANSWERS = readJson("answers.json");

describe.each(["folder", "sqlite"])("the first release's %s store", (kind) => {
  const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
  const key = readJson("keys.json")[kind];
  let server;
  const get = async (path) => (await server.request(`/api${path}`, key)).json();

  beforeAll(async () => {
    cpSync(FIXTURES, dir, { recursive: true });
    const args = kind === "sqlite" ? ["--db", `sqlite:${join(dir, "team.db")}`] : [];
    server = await startReplica(args, { env: { RETAKE_DIR: join(dir, "folder") } });
  });
  afterAll(async () => {
    await server.stop();
    rmSync(dir, { recursive: true });
  });

  test("gives the replies that the release gave", async () => {
    for (const [path, answer] of Object.entries(ANSWERS)) expect(await get(path), path).toMatchObject(answer);
  });

  test("sorts its runs, and finds those with a failed step", async () => {
    const { runs } = await get("/runs");
    const costs = ({ runs }) => runs.map(({ totals }) => totals.costUsd ?? -1);
    expect(costs(await get("/runs?sort=cost"))).toEqual(costs({ runs }).sort((a, b) => b - a));
    expect((await get("/runs?errors=true")).runs).toEqual(runs.filter(({ failedSteps }) => failedSteps > 0));
  });

  test("opens every step", async () => {
    for (const { id, stepCount } of ANSWERS["/runs"].runs) {
      for (let n = 1; n <= stepCount; n++)
        expect(await get(`/runs/${id}/steps/${n}`)).toMatchObject({ step: { n } });
    }
  });

  test("adds later spans to a stored trace", async () => {
    const later = chatSpan({ trace: 1, id: 3, parent: 1 }, ["Where is my parcel?", "Is it lost?"]);
    await postSpans(server, key, [span({ trace: 1, id: 1, name: "late root" }), later]);
    const [trace] = (await get("/runs?name=late root")).runs;
    expect(trace.stepCount).toBe(2);
    expect(JSON.stringify(await get(`/runs/${trace.id}/steps/1`))).toContain("Where is my parcel?");
  });
});

// What the SQL store must do alike on every database engine.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { readContext } from "../../src/analysis/context.ts";
import { runIdFor } from "../../src/base/ids.ts";
import { decodeTraces } from "../../src/interop/otlp/intake.ts";
import { traceBuilder } from "../../src/services/project/ingest.ts";
import { sqlProjects } from "../../src/services/project/team.ts";
import { removeUser } from "../../src/services/user-removal.ts";
import { openSqlite } from "../../src/storage/catalog/sql/sqlite.ts";
import { EMPTY_PREFIX } from "../../src/storage/prefix.ts";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Indexer } from "../../src/storage/sql/indexer.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { openPostgres } from "../../src/storage/sql/postgres.ts";
import { chatSpan, span, tracesBody } from "../support/team.js";
import { lines, PRICES, RUNS, readAll, tapeOf, testQueries, testSingleRuns, toolStep } from "./runs.js";
import { CHAT_RUNS } from "./sessions.js";

/** Text that does not compress, so that only deltas can make it small. */
const noise = (seed, length) =>
  createHash("shake256", { outputLength: length / 2 })
    .update(`${seed}`)
    .digest("hex");
const decoded = (spans) => decodeTraces(Buffer.from(tracesBody(spans)), "json").spans;
const upload = (project, text) => project.importFile({ name: "file", data: [Buffer.from(text)] }, 1e6);
const traceRun = (trace) => runIdFor(`otlp:${trace.toString(16).padStart(32, "0")}`);

/** `createDatabase` gives the URLs of a new empty database, one for each node. */
export function testStorage(createDatabase) {
  let databases;
  let storages;
  const logged = [];
  /** One project, as each of two replicas sees it. */
  const replicasOf = (name) => storages.map((storage) => storage.get(name));
  const summaryOf = async ({ store }, id) => (await store.catalog.runs({ ids: [id], limit: 1 })).runs[0];
  const segmentsOf = (project) =>
    databases[0].db.selectFrom("segments").selectAll().where("project", "=", project).execute();

  beforeAll(async () => {
    const urls = await createDatabase();
    // All at once, as replicas start.
    databases = await Promise.all([0, 1, 2, 3].map((index) => openTeamDatabase(urls[index % urls.length])));
    const config = { prices: PRICES };
    const onFault = (_message, { code }, fields) => logged.push({ ...fields, code });
    storages = databases.slice(0, 2).map((database) => {
      const indexer = new Indexer({
        database,
        prices: PRICES,
        buildTape: traceBuilder(() => config),
        onFault,
      });
      return sqlProjects(database, indexer, { config: () => config });
    });
  });
  afterAll(async () => {
    await Promise.all(storages.map((storage) => storage.close()));
    await Promise.all(databases.map((database) => database.close()));
    expect(logged.filter(({ run }) => run !== "poison")).toEqual([]);
  });

  test("start-up runs are left out, and a user's runs are found and removed", async () => {
    const [{ store }] = replicasOf("chat");
    for (const run of CHAT_RUNS) await store.append(run.id, EMPTY_PREFIX, tapeOf(run), "sealed");
    const ids = async (filter) =>
      (await store.catalog.runs({ ...filter, limit: 9 })).runs.map(({ id }) => id);
    expect(await ids({ session: ["chat-1"] })).toEqual(["fork", "ann2", "ann1"]);
    expect(await removeUser(store, ["ann"])).toHaveLength(3);
    expect(await ids()).toEqual(["bob1"]);
    expect((await store.catalog.search({ text: "migrate", limit: 9 })).hits).toEqual([]);
    expect([await store.erased.has("fork"), await store.erased.has("bob1")]).toEqual([true, false]);
    await removeUser(store, ["bob"]);
    expect(await ids({ unlisted: true })).toEqual([]);
  });

  test("retention keeps a start-up, with the runs linked to it, while a request needs it", async () => {
    const [{ store }] = replicasOf("served");
    for (const run of CHAT_RUNS) await store.append(run.id, EMPTY_PREFIX, tapeOf(run), "sealed");
    await store.catalog.revision();
    const tapes = databases[0].db.updateTable("tapes").where("project", "=", "served");
    await tapes.set("updated_at", 1000).execute();
    await tapes.set("updated_at", 3000).where("run", "=", "bob1").execute();
    expect([await storages[0].expire(2000), await store.stat("ann1")]).toEqual([3, undefined]);
    expect(await storages[0].expire(4000)).toBe(5);
  });

  describe("queries", () => {
    beforeAll(async () => {
      // Another project has the same runs, and more, to be left out of every answer.
      for (const [project, runs] of [
        ["queries", RUNS],
        ["other", [...RUNS, { ...RUNS[0], id: "more" }]],
      ]) {
        for (const run of runs)
          await replicasOf(project)[0].store.append(run.id, EMPTY_PREFIX, tapeOf(run), "sealed");
        await replicasOf(project)[1].store.catalog.revision();
      }
    });
    testQueries(() => replicasOf("queries")[1].store.catalog);

    test("knows which processes of a run wrote tapes of their own", async () => {
      const { store } = replicasOf("queries")[1];
      await summaryOf({ store }, "worker1");
      const linked = await store.linkedRuns("refund2");
      expect(linked().map(({ parent }) => parent)).toEqual([{ run: "refund2", key: "worker" }]);
    });
  });

  let singleRuns = 0;
  testSingleRuns(async (run) => {
    const [{ store }] = replicasOf(`single${++singleRuns}`);
    await store.append(run.id, EMPTY_PREFIX, tapeOf(run), "sealed");
    return store.catalog;
  });

  test("stores each piece of a tape once, wherever it is cut", async () => {
    const [first, second] = replicasOf("bytes");
    const tape = tapeOf({
      id: "a",
      events: [toolStep(1, "read", { result: `é😀${"long ".repeat(300_000)}` })],
    });
    const cuts = [0, 300, 301, 302, 500, 700, 1_400_000, tape.length];
    let held = EMPTY_PREFIX;
    for (const [index, end] of cuts.slice(1).entries()) {
      const send = ({ store }) =>
        store.append("a", held, tape.subarray(cuts[index], end), end === tape.length ? "sealed" : "live");
      const accepted = (await Promise.all([send(first), send(second), send(first)])).filter(Boolean);
      expect(accepted).toHaveLength(1);
      held = accepted[0];
      if (index === 0)
        expect(await first.store.append("a", { ...held, checksum: 1 }, lines([1]), "live")).toBeUndefined();
    }
    expect(await first.store.append("a", held, lines([1]), "live")).toBeUndefined();
    expect(await summaryOf(second, "a")).toMatchObject({ status: "completed", stepCount: 1 });
    expect(await segmentsOf("bytes")).toHaveLength(2);
    expect((await readAll(second.store, "a")).equals(tape)).toBe(true);
    expect((await first.store.read("a", 1_200_000)).equals(tape.subarray(1_200_000))).toBe(true);
  });

  test("a sidecar update on one replica shows in the other's catalog", async () => {
    const [first, second] = replicasOf("sidecar");
    await first.store.append("a", EMPTY_PREFIX, tapeOf({ id: "a" }), "sealed");
    expect((await summaryOf(second, "a")).tags).toEqual([]);
    await first.store.updateSidecar("a", { tags: ["later"] });
    expect((await summaryOf(second, "a")).tags).toEqual(["later"]);
  });

  test("a run that one replica removes is gone from the other", async () => {
    const [first, second] = replicasOf("removal");
    await first.store.append("a", EMPTY_PREFIX, tapeOf({ id: "a" }), "sealed");
    expect(await summaryOf(second, "a")).toMatchObject({ id: "a" });
    (await second.store.open("a")).close();
    const copy = await first.store.localPath("a");
    await first.store.remove("a");
    expect(existsSync(copy)).toBe(false);
    expect([await summaryOf(second, "a"), await second.store.open("a"), await segmentsOf("removal")]).toEqual(
      [undefined, undefined, []],
    );
  });

  test("a run is live on every replica until its heartbeats stop", async () => {
    const [first, second] = replicasOf("live");
    const start = await first.store.append("a", EMPTY_PREFIX, tapeOf({ id: "a", status: null }), "live");
    expect(await summaryOf(second, "a")).toMatchObject({ status: "running", stepCount: 0 });
    const before = await second.store.state("a");
    await first.store.append("a", start, lines(toolStep(1, "ping")), "live");
    expect(await second.store.state("a")).toMatchObject({
      stage: "live",
      version: expect.not.stringMatching(before.version),
    });
    expect(await summaryOf(second, "a")).toMatchObject({ status: "running", stepCount: 1 });

    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 61_000 });
    onTestFinished(() => vi.useRealTimers());
    expect((await second.store.state("a")).stage).toBe("stopped");
    expect((await summaryOf(second, "a")).status).toBe("interrupted");
  });

  test("spans that come twice, out of order and through either replica make one run", async () => {
    const [first, second] = replicasOf("spans");
    const secret = `sk-ant-api03-${"Ab1".repeat(30)}`;
    const calls = [2, 3, 4].map((id) =>
      chatSpan({ trace: 1, id, parent: 1 }, [`<blob:ff> <secret:X> ${secret} turn ${id}`]),
    );
    await Promise.all([first.ingest(decoded(calls.slice(1))), second.ingest(decoded(calls.slice(0, 2)))]);
    expect((await summaryOf(first, traceRun(1))).totals).toMatchObject({ modelCalls: 3, inputTokens: 30 });

    await second.ingest(decoded([span({ trace: 1, id: 1, name: "late root" }), ...calls]));
    expect(await summaryOf(first, traceRun(1))).toMatchObject({ name: "late root", stepCount: 3 });
    const { hits } = await first.store.catalog.search({ text: '"turn 3"', limit: 5 });
    expect(hits).toMatchObject([{ step: 2, snippet: expect.stringContaining("<redacted:") }]);
    for (const { data } of await segmentsOf("spans")) expect(gunzipSync(data).includes(secret)).toBe(false);
  });

  test("a history that is resent span by span, to one replica and then the other, is stored once", async () => {
    const replicas = replicasOf("linear");
    const history = Array.from({ length: 40 }, (_, turn) => noise(turn, 2000));
    for (const turn of history.keys()) {
      await replicas[turn % 2].ingest(
        decoded([chatSpan({ trace: 2, id: turn + 1 }, history.slice(0, turn + 1))]),
      );
    }
    expect(await summaryOf(replicas[0], traceRun(2))).toMatchObject({ stepCount: 40 });
    const stored = (await segmentsOf("linear")).reduce((sum, { size }) => sum + size, 0);
    // The span log and the tape hold it once each. The requests held it twenty times over.
    expect(stored).toBeLessThan(3 * 40 * 2000);

    const tape = await replicas[1].store.open(traceRun(2));
    onTestFinished(() => tape.close());
    expect(readContext(tape, 40, {}).messages.map(({ parts }) => parts[0].text)).toEqual(history);
  });

  test("a trace's files and requests make one run", async () => {
    const [project] = replicasOf("imports");
    const [one, two, three] = [1, 2, 3].map((id) => chatSpan({ trace: 3, id }, [`turn ${id}`]));
    await project.ingest(decoded([one]));
    expect(await upload(project, tracesBody([two]))).toMatchObject({
      format: "otlp",
      runs: [{ id: traceRun(3) }],
    });
    await project.ingest(decoded([three]));
    expect(await summaryOf(project, traceRun(3))).toMatchObject({ stepCount: 3 });
  });

  test("a response that several uploaded logs hold counts once, until its run is removed", async () => {
    const [project, other] = replicasOf("forks");
    const log = (sessionId, ...ids) =>
      lines(
        ids.map((id) => ({
          type: "assistant",
          sessionId,
          uuid: id,
          message: { id, role: "assistant", content: id, usage: { input_tokens: 10, output_tokens: 1 } },
        })),
      );
    const counted = async (replica, bytes) => {
      const [{ id }] = (await upload(replica, bytes)).runs;
      return [id, (await summaryOf(replica, id)).totals.inputTokens];
    };
    const [first, tokens] = await counted(project, log("a", "m1", "m2"));
    expect(tokens).toBe(20);
    expect((await counted(other, log("b", "m1", "m2", "m3")))[1]).toBe(10);
    expect(await counted(project, log("a", "m1", "m2"))).toEqual([first, 20]);
    await project.store.remove(first);
    expect((await counted(project, log("c", "m1", "m3")))[1]).toBe(10);
  });

  test("an import replaces an earlier one only if it is longer", async () => {
    const [project] = replicasOf("logs");
    const log = (...events) => tapeOf({ id: "log", origin: { format: "atif", lacks: [] }, events });
    await upload(project, log(toolStep(1, "first")));
    expect((await upload(project, log(toolStep(1, "first"), toolStep(2, "second")))).warnings).toEqual([]);
    expect((await upload(project, log(toolStep(1, "first")))).warnings).toEqual([
      expect.stringContaining("was kept"),
    ]);
    expect(await summaryOf(project, "log")).toMatchObject({ stepCount: 2 });
  });

  test("another program's database is refused", async () => {
    const [url] = await createDatabase();
    const database = await (url.startsWith("sqlite:")
      ? openSqlite(url.slice("sqlite:".length), [])
      : openPostgres(url));
    await database.db.schema.createTable("sessions").addColumn("expires_at", "bigint").execute();
    await database.close();
    await expect(openTeamDatabase(url)).rejects.toThrow('a table "sessions" that is not Retake\'s');
  });

  test("a tape that cannot be indexed is only left out of the catalog", async () => {
    const [project] = replicasOf("bad");
    const poison = tapeOf({ id: "poison", events: [{ type: "from-the-future", t: 0, required: true }] });
    await project.store.append("poison", EMPTY_PREFIX, poison, "sealed");
    await project.store.append("good", EMPTY_PREFIX, tapeOf({ id: "good" }), "sealed");
    expect(await project.store.catalog.count({})).toBe(1);
    expect(await readAll(project.store, "poison")).toEqual(poison);
    expect(logged).toContainEqual(expect.objectContaining({ run: "poison", code: "newer_format" }));
  });

  test("keys and sign-in tokens are stored only as hashes", async () => {
    const [here, there] = databases.map((database) => new Keys(database));
    const { key, ...grant } = await here.create("shop", "read");
    const token = await there.signIn(await there.grantOfKey(key));
    expect(await here.grantOfSignIn(token)).toEqual(grant);
    const rows = await Promise.all(
      ["access_keys", "sessions"].map((table) => databases[0].db.selectFrom(table).selectAll().execute()),
    );
    expect(JSON.stringify(rows)).not.toMatch(new RegExp(`${key.split("_")[2]}|${token}`));
  });

  test("revoking a key on one replica ends its sign-ins on the other", async () => {
    const [here, there] = databases.map((database) => new Keys(database));
    const { key, ...grant } = await here.create("shop", "read");
    const token = await there.signIn(grant);
    expect(await there.grantOfSignIn(token)).toEqual(grant);
    await here.revoke(grant.id);
    expect([await there.grantOfKey(key), await there.grantOfSignIn(token)]).toEqual([undefined, undefined]);
  });

  test("transactions that deadlock are retried", async () => {
    const counter = (db) => db.selectFrom("revisions").select("revision").where("project", "=", "counter");
    await databases[0].db
      .insertInto("revisions")
      .values([0, 1].map((shard) => ({ project: "counter", shard, revision: 0 })))
      .execute();
    // In opposite orders, which is a deadlock wherever rows are locked.
    const addOne = (database, shards) =>
      database.transact(async ({ db }) => {
        for (const shard of shards) {
          await db
            .updateTable("revisions")
            .set((eb) => ({ revision: eb("revision", "+", 1) }))
            .where("project", "=", "counter")
            .where("shard", "=", shard)
            .execute();
          await new Promise((resolve) => setTimeout(resolve, 100));
        }
      });
    await Promise.all([addOne(databases[0], [0, 1]), addOne(databases[1], [1, 0])]);
    expect(await counter(databases[0].db).execute()).toEqual([{ revision: 2 }, { revision: 2 }]);
  });

  test("transactions that fail only at commit are retried", async () => {
    // Each writes what the other has read, which a serialisable engine lets only one of them commit.
    const bothHaveRead = [];
    const addSum = (database, shard) =>
      database.transact(async ({ db }) => {
        const rows = await db.selectFrom("revisions").select("shard").where("project", "=", "skew").execute();
        bothHaveRead.push(shard);
        if (database.engine !== "sqlite") await vi.waitUntil(() => bothHaveRead.length > 1, 60_000);
        await db.insertInto("revisions").values({ project: "skew", shard, revision: rows.length }).execute();
        return rows.length;
      });
    const seen = await Promise.all([addSum(databases[0], 0), addSum(databases[1], 1)]);
    expect(seen.sort()).toEqual(databases[0].engine === "postgres" ? [0, 0] : [0, 1]);
  });

  test("retention removes exactly the old runs from every table", async () => {
    const [project] = replicasOf("retention");
    const cutOff = Date.now() + 1;
    await expect.poll(() => Date.now()).toBeGreaterThan(cutOff);
    await project.store.append("new", EMPTY_PREFIX, tapeOf({ id: "new", name: "kept" }), "sealed");
    expect(await project.store.catalog.count({})).toBe(1);
    expect(await storages[0].expire(cutOff)).toBeGreaterThan(5);
    for (const table of ["tapes", "segments", "runs", "labels", "calls", "passages"]) {
      expect(
        await databases[0].db.selectFrom(table).select("run").where("run", "!=", "new").execute(),
      ).toEqual([]);
    }
    expect((await project.store.catalog.search({ text: "kept", limit: 5 })).hits).toHaveLength(1);
  });
}

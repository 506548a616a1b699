import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { queryOfCommand } from "../../../src/node/databases/redis-commands.ts";
import { find, freePort, query, startRedis } from "../../support/databases.js";
import { serveModel } from "../../support/model.js";
import { CLI, createProject } from "../../support/project.js";

const PASSWORD = "s3cret-of-redis";
const programOf = (driver) => `${driver.replace(/-\d$/, "")}.js`;

function tapesOf({ store }) {
  return readdirSync(`${store}/runs`).map((file) => {
    const bytes = readFileSync(`${store}/runs/${file}`);
    return String(bytes[0] === 0x1f ? gunzipSync(bytes) : bytes);
  });
}

describe.skipIf(!find("redis"))("Redis", () => {
  let server, open, cluster, sentinel, env, noServer;

  beforeAll(async () => {
    const starting = [{ password: PASSWORD }, {}, { cluster: true }].map(startRedis);
    [server, open, cluster] = await Promise.all(starting);
    sentinel = await startRedis({ sentinelOf: open });
    const port = await freePort();
    const DOWN_URL = `redis://127.0.0.1:${port}`;
    env = { REDIS_URL: server.url, DOWN_URL, CLUSTER_PORT: cluster.port, SENTINEL_PORT: sentinel.port };
    noServer = { REDIS_URL: DOWN_URL, DOWN_URL, CLUSTER_PORT: port, SENTINEL_PORT: port };
  });
  afterAll(() => Promise.all([server, open, cluster, sentinel].map((one) => one?.stop())));

  test.each(["ioredis", "ioredis-5", "redis", "redis-5"])(
    "a program gets from %s what it gets without Retake, also in a replay with no server",
    async (DRIVER) => {
      const project = createProject();
      project.copyProgram(`databases/${programOf(DRIVER)}`, "app.js");
      const plain = await project.node(["app.js"], { env: { ...env, DRIVER } });
      expect(plain).toMatchObject({ code: 0, stdout: expect.stringContaining("closed") });
      const recorded = await project.retake(["record", "--", "node", "app.js"], { env: { ...env, DRIVER } });
      expect(recorded, recorded.stderr).toMatchObject({ code: 0, stdout: plain.stdout });
      expect(recorded.stderr).not.toContain("warning");

      const [tape] = tapesOf(project);
      expect(tape).toContain("HGETALL");
      expect(tape).not.toMatch(
        new RegExp(`${PASSWORD}|guess-0123|tr0ub4dor|"(HELLO|CLIENT SETINFO|SELECT)"`),
      );

      const replay = (more) =>
        project.retake(["replay", "last"], { env: { ...noServer, DRIVER, RETAKE_SANDBOX: "off", ...more } });
      const replayed = await replay();
      expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: plain.stdout });
      if (DRIVER.endsWith("-5")) return;
      expect(await replay({ EDIT: "!" })).toMatchObject({ code: 3, stderr: expect.stringContaining("Ada!") });
    },
  );

  test("no command that the server says may write is taken for a read", async () => {
    const commands = (await query(open.url, "COMMAND")).flatMap((command) => [
      command,
      ...(command[9] ?? []),
    ]);
    const changesData = ([name, , flags]) =>
      flags.includes("write") || /^(eval|evalsha|fcall|s?publish)$/.test(name);
    const writes = commands.filter(changesData).map(([name]) => name.split("|"));
    expect(writes.length).toBeGreaterThan(90);
    expect(writes.filter((words) => queryOfCommand(words).access !== "write")).toEqual([]);
  });

  describe.each(["ioredis", "redis"])("an agent on %s", (DRIVER) => {
    const send = (text) => query(`${server.url}/3`, text);
    const contents = async () => {
      const keys = (await send("KEYS *")).sort();
      return Promise.all(keys.map(async (key) => [key, await send(`DUMP ${key}`)]));
    };

    async function setUp(more) {
      await send("FLUSHALL");
      const project = createProject();
      project.copyProgram("databases/redis-agent.js", "app.js");
      const model = await serveModel((_request, index) => `answer${index}`);
      return { project, env: { ...model.env, REDIS_URL: server.url, DRIVER, ...more } };
    }

    test("is forked with live reads, and only a live tool's writes are sent", async () => {
      const { project, env } = await setUp();
      const recorded = await project.retake(["record", "--name", "first", "--", "node", "app.js"], { env });
      const first = { counts: [1, 100], saved: 1, refunds: 1, seen: 0 };
      expect(JSON.parse(recorded.stdout)).toEqual(first);
      await send("SET answer1 here");
      const before = await contents();
      const fork = (args, more) =>
        project.retake(["fork", "first", "--at", "2", ...args], { env: { ...env, ...more } });

      // The extra write takes the answer of its own key, and not the next one of its command.
      const modelOnly = await fork(["--live", "model"], { EXTRA: "INCRBY b:ada 7" });
      expect(JSON.parse(modelOnly.stdout || "0"), modelOnly.stderr).toEqual({ ...first, seen: 1 });
      // The engine refuses it, whatever the driver.
      if (DRIVER === "ioredis") {
        const unknown = await fork([], { EXTRA: "DEL chat:ada" });
        expect(unknown).toMatchObject({ code: 4, stderr: expect.stringContaining("db DEL") });
      }
      expect(await contents()).toEqual(before);

      expect(JSON.parse((await fork([])).stdout)).toEqual({ ...first, refunds: 2 });
      await send("DECR refunds");
      expect(await contents()).toEqual(before);
    });

    test("is recorded and replayed with no preload, on a client that is already connected", async () => {
      const { project, env } = await setUp({ MODE: "library" });
      const { stdout, stderr } = await project.node(["app.js"], { env });
      expect(stdout, stderr).toBe('{"counts":[1,100],"saved":1,"refunds":1,"seen":0} true\nchanged\n');
      expect(await send("LLEN chat:ada")).toBe(1);
    });

    test("gives each request its own commands, and replays one though start-up subscribed", async () => {
      const { project, env } = await setUp({ MODE: "serve", PORT: await freePort() });
      const { child, output, done } = project.start(
        process.execPath,
        [CLI, "record", "--", "node", "app.js"],
        { env },
      );
      await vi.waitUntil(() => output.stdout.includes("listening"), { timeout: 60_000 });
      await send("PUBLISH news hello");
      const users = ["ada", "bob", "eve", "joe"];
      await Promise.all(
        users.map(async (user) => (await fetch(`http://127.0.0.1:${env.PORT}/${user}`)).text()),
      );
      child.kill("SIGTERM");
      await done;
      expect(project.takeEffects()).toEqual(["news"]);

      const requests = tapesOf(project).filter((tape) => tape.includes('"entry":"request"'));
      const named = requests.map((tape) => [
        ...new Set(tape.match(/(?<=(chat|turns|"a|"b):)(ada|bob|eve|joe)/g)),
      ]);
      expect(named.sort()).toEqual(users.map((user) => [user]));
      const { id } = JSON.parse(requests.at(-1).split("\n")[0]);
      const replayed = await project.retake(["replay", id], { env: { ...env, ...noServer } });
      expect(replayed).toMatchObject({ code: 0, stderr: expect.stringContaining("identical") });
    });
  });
});

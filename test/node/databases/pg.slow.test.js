import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { find, freePort, query, startPostgres } from "../../support/databases.js";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { storedText } from "../../support/runs.js";

describe.skipIf(!find("postgres"))("pg", () => {
  let server;
  let closedUrl;
  beforeAll(async () => {
    server = await startPostgres();
    closedUrl = `postgres://nobody@127.0.0.1:${await freePort()}/none`;
  });
  afterAll(() => server?.stop());

  async function projectWith(program) {
    const [url] = await server.createDatabase();
    const project = createProject();
    project.copyProgram(`databases/${program}`, "main.js");
    return { url, project };
  }

  test("every form of query replays with no server, and another parameter diverges", async () => {
    const { url, project } = await projectWith("pg-forms.js");
    const env = { DATABASE_URL: url, CLOSED_URL: closedUrl };
    const recorded = await project.retake(["record", "--", "node", "main.js"], { env });
    expect(recorded.code, recorded.stderr).toBe(0);
    expect(recorded.stderr).not.toContain("not captured");
    const printed = (stdout) => stdout.replaceAll("a new client\n", "");
    const [fresh] = await server.createDatabase();
    const plain = await project.node(["main.js"], { env: { ...env, DATABASE_URL: fresh } });
    expect(printed(recorded.stdout)).toBe(printed(plain.stdout));
    expect(recorded.stdout).toContain("big: 9007199254740993n");

    const offline = { DATABASE_URL: closedUrl, CLOSED_URL: closedUrl, RETAKE_SANDBOX: "off" };
    const replayed = await project.retake(["replay", "last"], { env: offline });
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(printed(replayed.stdout)).toBe(printed(plain.stdout));

    const tape = storedText(project);
    expect(tape).toContain("inside a buffer");
    expect(tape).not.toMatch(/tr0ub4dor|made-by-the-server|application_name/);

    const edited = await project.retake(["replay", "last"], { env: { ...offline, NAME: "Grace" } });
    expect(edited.code).toBe(3);
    expect(edited.stderr).toMatch(/step 2 \(db INSERT users\)[\s\S]*Grace/);
  });

  test("in the library, a statement that a pool queued stays in its own run", async () => {
    const { url, project } = await projectWith("pg-library.js");
    const { stdout, stderr } = await project.node(["main.js"], { env: { DATABASE_URL: url } });
    expect(stdout, stderr).toBe('{"replayed":[11,21,31],"other":"diverged","rows":[10,20,30,40]}\n');
  });

  test("resume retries an unfinished read, unless it turns out to write", async () => {
    const { url, project } = await projectWith("pg-agent.js");
    project.write(
      "main.js",
      `import pg from "pg";
       const client = new pg.Client(process.env.DATABASE_URL);
       await client.connect();
       const result = client.query("SELECT work() AS n");
       if (process.env.DIE) process.kill(process.pid, "SIGKILL");
       console.log((await result).rows[0].n);
       await client.end();`,
    );
    const define = (body) =>
      query(url, `CREATE OR REPLACE FUNCTION work() RETURNS int AS '${body}' LANGUAGE sql`);
    const env = { DATABASE_URL: url };
    await define("SELECT 7");
    await project.retake(["record", "--name", "killed", "--", "node", "main.js"], {
      env: { ...env, DIE: "1" },
    });
    expect((await project.retake(["resume", "killed"], { env })).stdout).toBe("7\n");

    await query(url, "CREATE TABLE t (n int)");
    await define("INSERT INTO t VALUES (1) RETURNING n");
    const refused = await project.retake(["resume", "killed"], { env });
    expect([refused.code, await query(url, "TABLE t")]).toEqual([4, []]);
    expect(refused.stderr).toContain("--rerun");
  });

  test("another driver is named when it is recorded, and when it is refused", async () => {
    const project = createProject({
      "lib/node_modules/other-db/index.cjs": `exports.connect = (port) => require("node:net").connect(port, "127.0.0.1").on("error", () => {});`,
      "lib/main.cjs": `require("other-db/index.cjs").connect(${new URL(closedUrl).port});`,
    });
    const recorded = await project.retake(["record", "--", "node", "lib/main.cjs"]);
    expect(recorded.stderr).toMatch(/not captured: socket to \S+ \(other-db\).*step\(\)/);
    const replayed = await project.retake(["replay", "last"]);
    expect(replayed.code).toBe(4);
    expect(replayed.stderr).toMatch(/through the package other-db[\s\S]*step\(/);
  });

  async function recordedAgent() {
    const { url, project } = await projectWith("pg-agent.js");
    await query(
      url,
      `CREATE SCHEMA shop; CREATE TABLE shop.messages (id serial, text text); CREATE TABLE refunds (id serial, cents int);
       CREATE FUNCTION refund(int) RETURNS int AS 'INSERT INTO public.refunds (cents) VALUES ($1) RETURNING id' LANGUAGE sql`,
    );
    const model = await serveModel((_request, index) => `Answer ${index}`);
    const env = { ...model.env, DATABASE_URL: url };
    const recorded = await project.retake(["record", "--name", "first", "--", "node", "main.js"], { env });
    expect(recorded.stdout, recorded.stderr).toBe("saved 2\nlike it 1\n");
    const counts =
      "SELECT (SELECT count(*) FROM shop.messages)::int AS messages, count(*)::int AS refunds FROM refunds";
    return {
      project,
      fork: (args, more) => project.retake(["fork", "first", ...args], { env: { ...env, ...more } }),
      rows: async () => (await query(url, counts))[0],
    };
  }

  test("a fork sends only the writes of live tools, and reads live in the session that the program set up", async () => {
    const { project, fork, rows } = await recordedAgent();
    const modelOnly = await fork(["--at", "4", "--live", "model"]);
    expect([modelOnly.code, modelOnly.stdout], modelOnly.stderr).toEqual([0, "saved 2\nlike it 2\n"]);
    expect(await rows()).toEqual({ messages: 2, refunds: 1 });

    const withTools = await fork(["--at", "4"]);
    expect([withTools.code, withTools.stdout], withTools.stderr).toEqual([0, "saved 2\nlike it 2\n"]);
    expect(await rows()).toEqual({ messages: 2, refunds: 2 });

    const answered = await fork(["--at", "5", "--live", "model", "--result", '[{"id":77}]']);
    expect(answered.stdout, answered.stderr).toBe("saved 77\nlike it 1\n");
    const shown = await project.retake(["show", "first", "--step", "5"]);
    expect(shown.stdout).toMatch(/INSERT INTO messages[\s\S]*Answer 0[\s\S]*Rows \(1\)/);
  });

  test("a fork stops at a write that it cannot answer, also where that looks like a read", async () => {
    const { fork, rows } = await recordedAgent();
    const unknown = await fork(["--at", "4"], { EXTRA: "DELETE FROM messages" });
    expect(unknown.code).toBe(4);
    expect(unknown.stderr).toMatch(/db DELETE messages.*no answer[\s\S]*--live all/);
    const hidden = await fork(["--at", "4", "--live", "model"], { EXTRA: "SELECT public.refund(1)" });
    expect(hidden.code).toBe(4);
    expect(hidden.stderr).toContain("looks like a read but tried to write");
    expect(await rows()).toEqual({ messages: 2, refunds: 1 });
  });

  test("with --live all a transaction is sent whole or not at all", async () => {
    const { fork, rows } = await recordedAgent();
    const half = await fork(["--at", "4", "--live", "all"]);
    expect(half.code).toBe(4);
    expect(half.stderr).toContain("would commit only a part");
    expect(await rows()).toEqual({ messages: 2, refunds: 1 });

    const whole = await fork(["--at", "3", "--live", "all"]);
    expect(whole.code, whole.stderr).toBe(0);
    expect(await rows()).toEqual({ messages: 4, refunds: 2 });
  });
});

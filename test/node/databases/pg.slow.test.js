import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { runSpans } from "../../../src/interop/otlp/run-spans.ts";
import { passagesOf } from "../../../src/storage/catalog/passages.ts";
import { openTapeIn } from "../../../src/tape/linked.ts";
import { find, freePort, query, startPostgres } from "../../support/databases.js";
import { serveModel } from "../../support/model.js";
import { CLI, createProject } from "../../support/project.js";
import { storedText, tapeEvents, tapePaths } from "../../support/runs.js";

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

    const [path] = tapePaths(project);
    const opened = openTapeIn(path, tapeEvents(path)[0].id);
    const hits = [...passagesOf(opened, {})].filter(({ step }) => step === 2);
    expect(hits.map(({ kind }) => kind)).toEqual(["statement", "rows"]);
    expect(Object.fromEntries([...runSpans(opened, {}, {})][1].attributes)).toMatchObject({
      "db.system.name": "postgresql",
      "db.query.text": expect.stringMatching(/^INSERT INTO users/i),
    });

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

  test("a request replays whichever connections its ORM had to set up", async () => {
    const { url, project } = await projectWith("pg-server.js");
    const PORT = await freePort();
    const get = async (path) => (await fetch(`http://127.0.0.1:${PORT}${path}`)).text();
    // The request's first statement finds a connection, and its second one needs a new one.
    const model = await serveModel(() => get("/hold"));
    const env = { ...model.env, DATABASE_URL: url, PORT, RETAKE_SANDBOX: "off" };
    const app = project.start(process.execPath, [CLI, "record", "--", "node", "main.js"], { env });
    await vi.waitUntil(() => app.output.stdout.includes("listening"), { timeout: 60_000 });
    await get("/warm");
    expect(await get("/chat")).toBe("shop shop");
    app.child.kill("SIGTERM");
    await app.done;

    const { id } = tapePaths(project)
      .map((path) => tapeEvents(path)[0])
      .find((header) => header.process.entry === "request");
    const replay = (more) =>
      project.retake(["replay", id], { env: { ...env, DATABASE_URL: closedUrl, ...more } });
    expect(await replay()).toMatchObject({ code: 0, stderr: expect.stringContaining("identical") });
    expect(await replay({ SCHEMA: "other" })).toMatchObject({ code: 3 });
  });

  test("a fork changes only the rows that its `--live` allows", async () => {
    const { url, project } = await projectWith("pg-agent.js");
    await query(
      url,
      `CREATE SCHEMA shop; CREATE TABLE shop.messages (id serial, text text); CREATE TABLE refunds (id serial, cents int);
       CREATE FUNCTION refund(int) RETURNS int AS 'INSERT INTO public.refunds (cents) VALUES ($1) RETURNING id' LANGUAGE sql`,
    );
    const model = await serveModel((_request, index) => `Answer ${index}`);
    const env = { ...model.env, DATABASE_URL: url, RETAKE_SANDBOX: "off" };
    const recorded = await project.retake(["record", "--name", "first", "--", "node", "main.js"], { env });
    expect(recorded.stdout, recorded.stderr).toBe("saved 2\nlike it 1\n");
    const fork = (args, more) => project.retake(["fork", "first", ...args], { env: { ...env, ...more } });
    const counts =
      "SELECT (SELECT count(*) FROM shop.messages)::int AS messages, count(*)::int AS refunds FROM refunds";
    const rows = async () => (await query(url, counts))[0];
    const stopped = (pattern) => ({ code: 4, stderr: expect.stringMatching(pattern) });

    // The count is read live, in the schema that the program had set.
    const modelOnly = await fork(["--at", "4", "--live", "model"], { EXTRA: "SELECT public.refund(1)" });
    expect(modelOnly).toMatchObject({ stdout: "saved 2\nlike it 2\n", ...stopped(/tried to write/) });
    const answered = await fork(["--at", "5", "--live", "model", "--result", '[{"id":77}]']);
    expect(answered, answered.stderr).toMatchObject({ code: 0, stdout: "saved 77\nlike it 1\n" });
    expect(await fork(["--at", "4"], { EXTRA: "DELETE FROM messages" })).toMatchObject(
      stopped(/db DELETE messages.*no answer[\s\S]*--live all/),
    );
    expect(await fork(["--at", "4", "--live", "all"])).toMatchObject(stopped(/would commit only a part/));
    expect(await rows()).toEqual({ messages: 2, refunds: 1 });

    const CHILD = `const pool = new (require("pg").Pool)({ connectionString: process.env.DATABASE_URL });
      pool.query("INSERT INTO messages (text) VALUES ($1) RETURNING id", ["child"])
        .then(({ rows }) => console.log("child", rows[0].id)).finally(() => pool.end());`;
    const withTools = await fork(["--at", "4"], { CHILD, RETAKE_SANDBOX: undefined });
    expect(withTools, withTools.stderr).toMatchObject({ code: 0, stdout: "saved 2\nlike it 2\nchild 1\n" });
    expect(await rows()).toEqual({ messages: 2, refunds: 2 });

    const whole = await fork(["--at", "3", "--live", "all"]);
    expect(whole.code, whole.stderr).toBe(0);
    expect(await rows()).toEqual({ messages: 4, refunds: 3 });
    const shown = await project.retake(["show", "first", "--step", "5"]);
    expect(shown.stdout).toMatch(/INSERT INTO messages[\s\S]*Answer 0[\s\S]*Rows \(1\)/);
  });
});

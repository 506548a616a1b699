import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bundle } from "../../bundles/support.js";
import { find, freePort, query, startMysql, startPostgres } from "../../support/databases.js";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";

const SUITES = [
  {
    engine: "postgres",
    start: startPostgres,
    program: "postgres-js.js",
    drivers: "postgres,postgres-3",
    sample: "3 cjs custom: [ 'hello ann', 3, 7 ]",
    refund:
      "create function refund() returns int language sql as $$ insert into notes values ('refund') returning 1 $$",
  },
  {
    engine: "mysql",
    start: startMysql,
    program: "mysql2.js",
    drivers: "mysql2",
    sample: "typeCast: [ 1, 150 ]",
    refund: "create function refund() returns int begin insert into notes values ('refund'); return 1; end",
  },
];

for (const { engine, start, program, drivers, sample, refund } of SUITES) {
  describe.skipIf(!find(engine))(drivers, () => {
    let server;
    let down;
    const newDatabase = async () => (await server.createDatabase())[0];
    beforeAll(async () => {
      server = await start();
      down = `${engine}://nobody@127.0.0.1:${await freePort()}/none`;
    });
    afterAll(() => server?.stop());

    test("a program gets the same alone, recorded, and replayed with no server or from a bundle, unless a value changes", async () => {
      const project = createProject({ "query.sql": "select $1::int as n" });
      project.copyProgram(`databases/${program}`, "app.js");
      const on = (url, more) => ({ env: { DATABASE_URL: url, DOWN_URL: down, ...more } });

      const alone = await project.node(["app.js"], on(await newDatabase()));
      expect(alone).toMatchObject({ code: 0, stdout: expect.stringContaining(sample) });
      const recorded = await project.retake(["record", "--", "node", "app.js"], on(await newDatabase()));
      expect(recorded.stdout, recorded.stderr).toBe(alone.stdout);
      const tape = (await project.retake(["show", "last", "--json"])).stdout;
      expect(tape).toContain('"password"');
      expect(tape).not.toContain("correct horse");
      const replayed = await project.retake(["replay", "last"], on(down));
      expect(replayed.stdout, replayed.stderr).toBe(alone.stdout);
      expect(replayed.code, replayed.stderr).toBe(0);

      const changed = await project.retake(["replay", "last"], on(down, { BODY: "another" }));
      expect(changed).toMatchObject({ code: 3, stderr: expect.stringContaining("db INSERT notes") });

      await bundle(project, "app.js", { outfile: "app.js", allowOverwrite: true });
      const bundled = await project.retake(["replay", "last"], on(down));
      expect(bundled.stdout, bundled.stderr).toBe(alone.stdout);
    });

    test("with no preload, a statement belongs to the run that issued it, though it waited for a connection", async () => {
      const project = createProject();
      project.copyProgram("databases/sql-library.js", "app.js");
      const env = { DATABASE_URL: await newDatabase(), DOWN_URL: down, DRIVERS: drivers };
      await query(env.DATABASE_URL, "create table notes (body text)");
      await query(env.DATABASE_URL, refund);
      const { stdout, stderr } = await project.node(["app.js"], { env });
      expect(stdout, stderr).toBe(
        drivers
          .split(",")
          .map((name) => `${name} A,B,C A,B,C diverged 7 tried to write\n`)
          .join(""),
      );
    });

    test.runIf(engine === "postgres")(
      "COPY and LISTEN work in a recording, and a replay names COPY",
      async () => {
        const project = createProject();
        project.copyProgram("databases/postgres-streams.js", "app.js");
        const env = { DATABASE_URL: await newDatabase(), DRIVERS: drivers };
        const recorded = await project.retake(["record", "--", "node", "app.js"], { env });
        expect(recorded.stdout, recorded.stderr).toBe('"1\\n2\\n"\nHELLO\n'.repeat(2));
        const replayed = await project.retake(["replay", "last"], { env: { ...env, DATABASE_URL: down } });
        expect(replayed).toMatchObject({
          code: 4,
          stderr: expect.stringContaining("COPY lines through the package postgres"),
        });
      },
    );

    test("a fork reads live and changes no row, unless all is live", async () => {
      const url = await newDatabase();
      await query(url, "create table notes (body text); create table words (word text)");
      await query(url, "insert into words values ('old'), ('new')");
      await query(url, refund);
      const notes = async () =>
        (await query(url, "select body from notes order by body")).map(({ body }) => body);
      const model = await serveModel((_, index) => (index === 0 ? "old" : "new"));
      const project = createProject();
      project.copyProgram("databases/sql-agent.js", "app.js");
      const env = { ...model.env, DATABASE_URL: url, DRIVERS: drivers };
      const count = drivers.split(",").length;
      const recorded = await project.retake(["record", "--", "node", "app.js"], { env });
      expect(recorded.stdout, recorded.stderr).toBe("old\n".repeat(2 * count));
      const [{ id }] = await project.json(["list"]);
      const fork = (live, more) =>
        project.retake(["fork", id, "--at", `${count + 1}`, "--live", live], { env: { ...env, ...more } });
      const before = await notes();
      expect(before).toHaveLength(3 * count);

      const forked = await fork("model");
      expect(forked.stdout, forked.stderr).toBe("new\n".repeat(2 * count));
      expect(forked.code).toBe(0);
      for (const DRIVERS of new Set([drivers, drivers.split(",").reverse().join()])) {
        const hidden = await fork("tools", { DRIVERS, EXTRA: "select refund()" });
        expect(hidden).toMatchObject({ code: 4, stderr: expect.stringContaining("tried to write") });
      }
      expect(await notes()).toEqual(before);

      const all = await fork("all");
      expect(all.code, all.stderr).toBe(0);
      expect((await notes()).filter((body) => body === "new")).toHaveLength(2 * count);
    });
  });
}

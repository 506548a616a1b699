import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import Database from "libsql";
import { describe, expect, test } from "vitest";
import { serveHrana } from "../../support/hrana.js";
import { newerNode } from "../../support/node24.js";
import { CLI, createProject } from "../../support/project.js";
import { storedText, tapeEvents, tapePaths } from "../../support/runs.js";
import { hasSandbox } from "../../support/sandbox.js";

const NO_SANDBOX = { RETAKE_SANDBOX: "off" };

/** A project with the programs, and commands that use a Node on which `driver` runs. */
function projectFor(driver, env = {}) {
  const project = createProject();
  project.copyProgram("databases/sqlite", ".");
  const node = driver === "better-sqlite3" ? newerNode() : process.execPath;
  const run = (args, more) => project.start(node, args, { env: { DRIVER: driver, ...env, ...more } }).done;
  const retake = (args, more) => run([CLI, ...args], more);
  async function record(script, more) {
    const recorded = await retake(["record", "--name", "base", "--", node, script], more);
    expect(recorded.code, recorded.stderr).toBe(0);
    expect(recorded.stderr).not.toContain("not captured");
    return recorded;
  }
  return { ...project, run, retake, record };
}

function notesIn(file) {
  const database = new Database(file);
  const notes = database.prepare("select text from notes").pluck().all();
  database.close();
  return notes;
}

function expectEnding(result, code, stdout = expect.any(String)) {
  expect(result, result.stderr).toMatchObject({ code, stdout });
}

for (const driver of ["better-sqlite3", "libsql"]) {
  describe.skipIf(driver === "better-sqlite3" && !newerNode())(driver, () => {
    test("each part of the API records unchanged, and replays with no database", async () => {
      const project = projectFor(driver);
      const script = `${driver}.js`;
      const removeData = () => rmSync(project.path("data"), { recursive: true });
      mkdirSync(project.path("data"));
      const plain = await project.run([script]);
      expectEnding(plain, 0, expect.stringContaining("kysely rows [ { note: 1 }"));
      removeData();
      mkdirSync(project.path("data"));
      expect((await project.record(script)).stdout).toBe(plain.stdout);

      removeData();
      expectEnding(await project.retake(["replay", "base"], NO_SANDBOX), 0, plain.stdout);
      expect(existsSync(project.path("data"))).toBe(false);
      const changed = await project.retake(["replay", "base"], { ...NO_SANDBOX, TEXT: "other" });
      expectEnding(changed, 3);
      expect(changed.stderr).toContain("INSERT notes");
    });

    test("a function replays on a database that was opened before Retake could patch it", async () => {
      const { stdout, stderr } = await projectFor(driver).run(["library.js"]);
      const earlier = driver === "libsql" ? "refused" : "1";
      const lines = [
        "same 2 2 2",
        "changed 4 diverged 4",
        "stopped at BEGIN 4 diverged 4",
        `earlier 1 ${earlier} 5`,
      ];
      expect(stdout, stderr).toBe(lines.map((line) => `${line} false\n`).join(""));
    });

    test("a fork sends no write, reads through a read-only connection, and gives its tools a copy", async () => {
      const project = projectFor(driver, { DATABASE: "app.db" });
      await project.record("agent.js");
      expect(storedText(project)).not.toContain("tr0ub4dor-and-more");
      const bytes = readFileSync(project.path("app.db"));
      const fork = (env, ...flags) => project.retake(["fork", "base", "--at", "4", ...flags], env);

      // The sandbox treats both drivers alike.
      for (const walls of hasSandbox && driver === "libsql" ? [{}, NO_SANDBOX] : [NO_SANDBOX])
        expectEnding(await fork({ ...walls, TEXT: "other" }), 0, "3,1,0\n4\n");
      expectEnding(await fork({ ...NO_SANDBOX, NEW_WRITE: "1" }), 4, "");
      if (driver === "libsql") {
        const attached = await fork({ ...NO_SANDBOX, ATTACH: "1" });
        expect(attached).toMatchObject({
          code: 4,
          stderr: expect.stringContaining("ATTACH and VACUUM INTO"),
        });
        expect(existsSync(project.path("other.db"))).toBe(false);
      }
      expect(readFileSync(project.path("app.db")).equals(bytes)).toBe(true);

      expectEnding(await fork({ ...NO_SANDBOX, TEXT: "real" }, "--live", "all"), 0, "4,0,0\n5\n");
      expect(notesIn(project.path("app.db"))).toEqual(["before", "after", "tool", "real", "tool"]);
    });
  });
}

test.each([":memory:", "file:app.db"])(
  "a fork finds the served rows in %s, which starts empty, and leaves no file",
  async (DATABASE) => {
    const project = projectFor("@libsql/client", { DATABASE, ...NO_SANDBOX });
    await project.record("agent.js");
    expect(storedText(project)).not.toContain("tr0ub4dor-and-more");
    rmSync(project.path("app.db"), { force: true });
    expectEnding(await project.retake(["fork", "base", "--at", "4"]), 0, "2,1,0\n3\n");
    expect(readdirSync(project.dir).filter((name) => name.startsWith("app.db"))).toEqual([]);
  },
);

test("a database and its log are no file changes, even where a command has the folder scanned", async () => {
  const project = projectFor("libsql");
  project.write(
    "scan.js",
    `import { execSync } from "node:child_process";
    import { rmSync } from "node:fs";
    import Database from "libsql";
    import { tool } from "retake";
    rmSync("app.db", { force: true });
    await tool("work", async () => {
      execSync("touch made.txt");
      new Database("app.db").exec("pragma journal_mode = wal; create table notes (text)");
    })();
    new Database("app.db").exec("insert into notes values (1)");`,
  );
  await project.record("scan.js");
  const files = tapeEvents(tapePaths(project)[0]).filter(({ type }) => /^files(\.output)?$/.test(type));
  expect(files.flatMap((event) => event.changes ?? event.files).map(({ path }) => path)).toEqual([
    "made.txt",
  ]);
  expectEnding(await project.retake(["replay", "base"], NO_SANDBOX), 0);
  expect(notesIn(project.path("app.db"))).toEqual([1]);
});

describe("a remote @libsql/client", () => {
  test("records unchanged over HTTP and WebSocket, and replays without connecting", async () => {
    const project = projectFor("@libsql/client");
    async function serve(name) {
      const servers = [
        await serveHrana(project.path(`${name}1`)),
        await serveHrana(project.path(`${name}2`)),
      ];
      return { servers, env: { URLS: `http://${servers[0].address} ws://${servers[1].address}` } };
    }
    const plain = await project.run(["remote.js"], (await serve("plain")).env);
    expectEnding(plain, 0, expect.stringContaining("text: 'commit'"));
    const { servers, env } = await serve("recorded");
    expect((await project.record("remote.js", env)).stdout).toBe(plain.stdout);
    const starts = tapeEvents(tapePaths(project)[0]).filter(({ type }) => type === "step.start");
    expect(new Set(starts.map(({ kind }) => kind))).toEqual(new Set(["db"]));

    const contacts = servers.map((server) => server.contacts);
    expectEnding(await project.retake(["replay", "base"], { ...env, ...NO_SANDBOX }), 0, plain.stdout);
    expect(servers.map((server) => server.contacts)).toEqual(contacts);
    expectEnding(await project.retake(["replay", "base"], { ...env, TEXT: "other" }), 3);
  });

  test("is sent only a fork's reads, each in a read-only transaction", async () => {
    const project = projectFor("@libsql/client", { NO_TOOL: "1" });
    const server = await serveHrana(project.path("remote.db"));
    const env = { DATABASE: `http://${server.address}` };
    await project.record("agent.js", env);
    server.statements.length = 0;
    const forked = await project.retake(["fork", "base", "--at", "4"], { ...env, TEXT: "other" });
    expectEnding(forked, 0, "2,1,1\n");
    expect(server.statements.map((sql) => sql.replace(/^select .*/, "select"))).toEqual(
      Array(2).fill(["BEGIN TRANSACTION READONLY", "select"]).flat(),
    );
    expect(notesIn(project.path("remote.db"))).toEqual(["before", "after"]);
  });
});

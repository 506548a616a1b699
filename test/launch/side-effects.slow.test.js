import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import Database from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record } from "../support/runs.js";

const ASK = `const ask = () => fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
  method: "POST", headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "m", messages: [{ role: "user", content: "hi" }] }),
}).then((response) => response.json()).then((reply) => reply.choices[0].message.content);`;

async function countConnections() {
  const seen = { count: 0 };
  const server = createServer((socket) => socket.end(String(++seen.count))).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  return Object.assign(seen, { port: server.address().port });
}

describe.each(["on", "off"])("with the sandbox %s", (RETAKE_SANDBOX) => {
  test.each([
    ["a connection", 'await text(connect(process.env.PORT, "127.0.0.1"))'],
    ["a command", `execSync("echo 'effect: command' >&2", { stdio: "inherit" })`],
  ])("a fork whose cut lies inside a tool does not repeat %s of that tool", async (_what, effect) => {
    const project = createProject({
      "agent.js": `
        import { execSync } from "node:child_process";
        import { connect } from "node:net";
        import { text } from "node:stream/consumers";
        import { tool } from "retake";
        ${ASK}
        await tool("helper", async () => {
          if (!process.env.AFTER) ${effect};
          await ask();
          if (process.env.AFTER) ${effect};
        })();`,
    });
    const [model, server] = [await serveModel(() => "ok"), await countConnections()];
    const env = { ...model.env, RETAKE_SANDBOX, PORT: String(server.port) };
    await record(project, { env }, "agent.js", ["--name", "base"]);
    const fork = (flags, more) =>
      project.retake(["fork", "base", "--at", "2", ...flags], { env: { ...env, ...more } });
    const effects = [];
    const countEffects = () => server.count + effects.push(...project.takeEffects());

    const refusal = await fork([]);
    expect(refusal).toMatchObject({ code: 4, stderr: expect.stringContaining("cut lies inside step 1") });
    expect((await fork(["--live", "model"], { AFTER: "1" })).code).toBe(4);
    expect(countEffects()).toBe(1);
    expect((await fork([], { AFTER: "1" })).code).toBe(0);
    expect(countEffects()).toBe(2);
  });

  test("a model-only fork reaches the model from a child, and starts no command", async () => {
    const project = createProject({
      "child.js": `${ASK} console.log(await ask());`,
      "agent.js": `
        import { execFileSync } from "node:child_process";
        ${ASK}
        await ask();
        execFileSync("sh", ["-c", "echo 'effect: command' >> $0", process.env.LOG]);
        console.log(await ask());
        execFileSync(process.execPath, ["child.js", 1], { stdio: "inherit" });`,
    });
    const model = await serveModel((_request, index) => `answer ${index}`);
    const env = { ...model.env, RETAKE_SANDBOX, LOG: createProject().path("log") };
    await record(project, { env });
    const forked = await project.retake(["fork", "last", "--at", "1", "--live", "model"], { env });
    expect(forked, forked.stderr).toMatchObject({ code: 0, stdout: "answer 4\nanswer 5\n" });
    expect(readFileSync(env.LOG, "utf8")).toBe("effect: command\n");
  });

  test.each(["delete", "wal"])(
    "a SQLite file in %s mode that only tools query is left alone",
    async (mode) => {
      const project = createProject({
        "agent.js": `
        import { createRequire } from "node:module";
        import { tool } from "retake";
        const database = new (createRequire(import.meta.resolve("retake"))("libsql"))("app.db");
        database.pragma("journal_mode = ${mode}");
        database.exec("create table if not exists notes (text)");
        const insert = database.prepare("insert into notes values ('x')");
        const add = tool("add", async () => (insert.run(), database.prepare("select count(*) n from notes").get().n));
        console.log(await add(), await add());
        if (process.env.OUTSIDE) insert.run();
        database.close();`,
      });
      const recorded = await record(project, {}, "agent.js", ["--name", "base"]);
      expect(recorded.stderr).not.toContain("not captured");
      const env = { RETAKE_SANDBOX };
      await expectIdenticalReplay(project, recorded, { env });
      expect((await project.retake(["replay", "base"], { env: { ...env, OUTSIDE: "1" } })).code).toBe(3);
      const forked = await project.retake(["fork", "base", "--at", "6"], { env });
      // The fork's live tool adds a row to a copy of today's two.
      expect(forked, forked.stderr).toMatchObject({ code: 0, stdout: "1 3\n" });

      const database = new Database(project.path("app.db"));
      onTestFinished(() => database.close());
      expect(database.prepare("select * from notes").all()).toHaveLength(2);
    },
  );

  test("a command's files are there at its exit, and those of what it left running at its close", async () => {
    const project = createProject({
      "agent.js": `
        import { spawn } from "node:child_process";
        import { readFileSync } from "node:fs";
        const child = spawn("sh", ["-c", "echo early > a; (read go <&3; echo late > b) &"], {
          stdio: ["ignore", "pipe", "ignore", "pipe"],
        });
        const print = (file) => process.stdout.write(readFileSync(file));
        child.on("exit", () => (print("a"), child.stdio[3].write("go\\n")));
        child.on("close", () => print("b"));`,
    });
    const recorded = await record(project);
    expect(recorded.stdout).toBe("early\nlate\n");
    await expectIdenticalReplay(project, recorded, { env: { RETAKE_SANDBOX } });
  });

  test("a tool that was wrapped on demand, and no longer is, reaches nothing", async () => {
    const project = createProject({
      "agent.js": `
        import { connect } from "node:net";
        import { text } from "node:stream/consumers";
        import { tool } from "retake";
        ${ASK}
        const pay = () => text(connect(process.env.PORT, "127.0.0.1"));
        await ask();
        await (process.env.BARE ? pay : tool("pay", pay))();`,
    });
    const server = await countConnections();
    const model = await serveModel(() => ({ toolCalls: [{ name: "pay", args: {} }] }));
    const env = { ...model.env, RETAKE_SANDBOX, PORT: String(server.port) };
    await record(project, { env });
    const { code } = await project.retake(["replay", "last"], { env: { ...env, BARE: "1" } });
    expect([code, server.count]).toEqual([4, 1]);
  });
});

test("a command beside Node is refused, or runs contained and is named as not compared", async () => {
  const project = createProject({ "agent.js": 'import { step } from "retake"; step("one", () => 1);' });
  const log = createProject().path("log");
  await project.retake(["record", "--", "sh", "-c", `node agent.js && echo ran >> ${log}`]);
  const { code, stderr } = await project.retake(["replay", "last", "--report", "report.json"]);
  const { sandbox, allowed } = JSON.parse(readFileSync(project.path("report.json"), "utf8"));
  expect([code, allowed.map(({ reason }) => reason)]).toEqual(sandbox ? [0, ["not_compared"]] : [4, []]);
  expect(stderr).toContain("echo ran");
  expect(readFileSync(log, "utf8")).toBe("ran\n");
});

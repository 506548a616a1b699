import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import dns from "node:dns";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { Worker } from "node:worker_threads";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { record, replay, step } from "../../dist/index.js";
import { createProject } from "../support/project.js";
import { tapePaths, tapeText } from "../support/runs.js";

/** Records `work`, and returns a function that replays it, or other work in its place. */
async function recorded(work) {
  const store = { dir: createProject().store };
  const { runId, value } = await record(store, work);
  return { value, again: (other = work) => replay(runId, other, store) };
}

async function udpServer(onMessage) {
  const server = createSocket("udp4", onMessage).bind(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  return server;
}

test("UDP is refused, also on a socket that is older than the run", async () => {
  const server = await udpServer();
  const client = await udpServer();
  const { port } = server.address();
  const { again } = await recorded(() => client.send("hello", port, "127.0.0.1"));
  await expect(again()).rejects.toThrow(`use UDP with 127.0.0.1:${port}`);
});

test("a DNS query is served", async () => {
  let queries = 0;
  const server = await udpServer((query, { port }) => {
    const reply = Buffer.concat([
      query.subarray(0, query.indexOf(0, 12) + 5),
      Buffer.from("c00c000100010000000000047f000009", "hex"),
    ]);
    reply.write("81800001000100000000", 2, "hex");
    queries++;
    server.send(reply, port, "127.0.0.1");
  });
  const ask = (name) => async () => {
    const [callbacks, promises] = [new dns.Resolver(), new dns.promises.Resolver()];
    for (const resolver of [callbacks, promises]) resolver.setServers([`127.0.0.1:${server.address().port}`]);
    const first = await new Promise((resolve) => callbacks.resolve4(name, (_error, found) => resolve(found)));
    return [first, await promises.resolve4(name)];
  };
  const { value, again } = await recorded(ask("a.test"));
  expect(value).toEqual([["127.0.0.9"], ["127.0.0.9"]]);
  expect((await again()).value).toEqual(value);
  await expect(again(ask("b.test"))).rejects.toThrow("Diverged at step 1");
  expect(queries).toBe(2);
});

test("a signal to a process outside the run is refused, and asking whether it exists is served", async () => {
  const outsider = spawn("sleep", ["30"]);
  onTestFinished(() => outsider.kill());
  const exists = await recorded(() => process.kill(outsider.pid, 0));
  await expect(exists.again(() => process.kill(outsider.pid, "SIGINT"))).rejects.toThrow(
    "send SIGINT to process",
  );
  outsider.kill();
  expect(await once(outsider, "exit")).toEqual([null, "SIGTERM"]);
  expect((await exists.again()).value).toBe(true);
});

test("on a tape of format 1, an add-on is refused on a file, but not in memory or inside a served step", async () => {
  const project = createProject({
    "agent.js": `
      import { createRequire } from "node:module";
      import { step } from "retake";
      const Database = createRequire(import.meta.resolve("retake"))("libsql");
      const count = (location) => new Database(location).prepare("select count(*) as n from sqlite_master").get().n;
      console.log(process.env.OLD ? count(":memory:") : 0, step("served", () => (process.env.OLD ? count("a.db") : 0)));
      if (process.env.OUTSIDE) count("a.db");`,
  });
  await project.retake(["record", "--", process.execPath, "agent.js"]);
  project.write("old.retake", tapeText(tapePaths(project)[0]).replace(/"version":\d+/, '"version":1'));
  const replayOld = (env) =>
    project.retake(["replay", "old.retake", "--", process.execPath, "agent.js"], { env });
  expect(await replayOld({ OLD: "1" })).toMatchObject({ code: 0, stdout: "0 0\n" });
  expect(await replayOld({ OLD: "1", OUTSIDE: "1" })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("native add-on @libsql/"),
  });
});

test("a library replay stops a write to a database that was opened before it", async () => {
  const database = new Database(createProject().path("a.db"));
  onTestFinished(() => database.close());
  const { again } = await recorded(() => step("nothing", () => 1));
  await expect(again(() => database.exec("create table t (a)"))).rejects.toThrow(/CREATE t|native add-on/);
  expect(database.prepare("select * from sqlite_master").all()).toEqual([]);
});

test("a library replay neither writes to nor kills a child that is older than the run", async () => {
  const child = spawn("cat");
  onTestFinished(() => child.kill());
  child.stdin.on("error", () => {});
  const { again } = await recorded(() => {});
  await expect(again(() => void child.kill())).rejects.toThrow("send SIGTERM to process");
  const output = text(child.stdout);
  await expect(again(() => void child.stdin.write("hello"))).rejects.toThrow("older than the run");
  expect(await output).toBe("");
  expect(child.killed).toBe(false);
});

test("a library replay serves a shell that a step talks to, and lets the function leave it open", async () => {
  const work = async () => {
    const shell = spawn("sh");
    onTestFinished(() => shell.kill());
    return step("ask", async () => {
      shell.stdin.write("echo $$\n");
      return String((await once(shell.stdout, "data"))[0]);
    });
  };
  const { value, again } = await recorded(work);
  expect((await again()).value).toBe(value);
});

test("a library replay sends no last words on a connection that is older than the run", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  const client = connect(server.address().port, "127.0.0.1").on("error", () => {});
  const [[accepted]] = await Promise.all([once(server, "connection"), once(client, "connect")]);
  const { again } = await recorded(() => {});
  await expect(again(() => void client.end("DELETE"))).rejects.toThrow("a connection to 127.0.0.1");
  expect(await text(accepted)).toBe("");
});

test("a library replay gives no work to a worker or child that is older than the run", async () => {
  const echo = (port, send) =>
    `const port = ${port}; port.once("message", (message) => port.${send}(message))`;
  const worker = new Worker(echo('require("worker_threads").parentPort', "postMessage"), { eval: true });
  const child = spawn(process.execPath, ["-e", echo("process", "send")], { stdio: ["ipc"] });
  onTestFinished(() => Promise.all([child.kill(), worker.terminate()]));
  const { again } = await recorded(() => {});
  for (const [target, send] of [
    [worker, "postMessage"],
    [child, "send"],
  ]) {
    await expect(again(() => void target[send]("replayed"))).rejects.toThrow("send a message to a");
    target[send]("real");
    expect((await once(target, "message"))[0]).toBe("real");
  }
});

import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { recording, until } from "../../support/web-app.js";
import { chatApp } from "./support.js";

const IDENTICAL = { code: 0, stderr: expect.stringContaining("identical") };
const PRELOADED = ["--import", "retake/register", "server.js", "http"];
const lastOf = (tape, type) => tape.events.findLast((event) => event.type === type);

const ASK = `
  const ask = async (content) => {
    const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
    const headers = { "content-type": "application/json" };
    return (await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body })).text();
  };`;

/** A server whose handler has `ask(text)`, which calls the model. */
const serverWith = (handler, after = "") => `
  import { createServer } from "node:http";
  ${ASK}
  const server = createServer(${handler}).listen(0, "127.0.0.1", async () => {
    const url = "http://127.0.0.1:" + server.address().port;
    console.log(url);
    ${after}
  });`;

test("a sample of nothing keeps just the request that failed, whole and with its labels", async () => {
  const config = { requests: { sample: 0, session: "body.id", user: "headers.x-session-owner" } };
  const { start, retake, requests } = await chatApp({ config });
  const app = await start(PRELOADED);
  await app.say("a", "say apple");
  const headers = { "x-session-owner": "customer-1234-5678" };
  await (await app.post("/chat", { id: "b", text: "break" }, { headers })).text();
  await app.say("c", "say cherry");
  await app.stop();
  expect(requests().map((tape) => lastOf(tape, "labels"))).toMatchObject([
    { session: "b", user: "customer-1234-5678" },
  ]);
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
});

test("with a store that cannot be written, every request is answered, and there is one warning", async () => {
  const { project, start } = await chatApp();
  writeFileSync(project.store, "a file, where the store's folder should be");
  const app = await start(PRELOADED);
  for (const id of ["a", "b", "c"]) expect(await app.say(id, "say apple")).toContain("apple");
  const { stderr, signal } = await app.stop();
  expect(signal).toBe("SIGTERM");
  expect(stderr.match(/^retake:/gm)).toHaveLength(1);
});

test("recorded() gives a request a run with no preload, and flush() waits for its work after the response", async () => {
  const { project, start, retake, requests } = await chatApp();
  const app = await start(["hosted.js"]);
  await app.say("a", "say apple");
  const response = await app.post(
    "/chat",
    { id: "b", text: "Where is my order?" },
    { headers: { "x-last": "1" } },
  );
  expect(await response.text()).toBe("It has shipped.");
  await app.done;
  const [, last] = requests();
  expect(response.headers.get("x-run")).toBe(last.id);
  expect(lastOf(last, "labels").user).toBe("user-of-b");
  expect(lastOf(last, "step.start").method).toBe("PUT");
  expect(await retake(["replay", last.id])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("recorded()"),
  });
  project.write(
    "chat.js",
    readFileSync(project.path("chat.js"), "utf8").replace('await get("/startup")', '{ shop: "Acme" }'),
  );
  expect(await retake(["replay", last.id, "--", "node", "hosted.js"], { REPLAYING: "1" })).toMatchObject(
    IDENTICAL,
  );
});

test("a request that crashes its server is kept outside the sample, and replays as that crash", async () => {
  const { project, start, retake, requests } = await chatApp({ config: { requests: { sample: 0 } } });
  project.write(
    "crash.js",
    serverWith(`async () => { await ask("say apple"); if (!process.env.FIXED) null.field; }`),
  );
  const app = await start(recording("node", "crash.js"));
  await fetch(app.url).catch(() => {});
  expect(await app.done).toMatchObject({ code: 1 });
  expect(lastOf(requests()[0], "run.end")).toMatchObject({ status: "failed", exitCode: 1 });
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
});

test("a model call that comes only after the response belongs to its request", async () => {
  const { project, start, retake, requests, model } = await chatApp();
  project.write(
    "late.js",
    serverWith(`(_, response) => { response.end("queued"); setTimeout(ask, 100, "say later"); }`),
  );
  const app = await start(recording("node", "late.js"));
  await fetch(app.url);
  await until(() => requests()[0]?.text.includes("step.end"));
  await app.stop();
  expect(lastOf(requests()[0], "run.output").value.body.text).toBe("queued");
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
  expect(model.requests).toHaveLength(1);
});

test("a request whose server was stopped before its last work replays up to there", async () => {
  const { project, start, retake } = await chatApp();
  const handler = `async (_, response) => { response.end(await ask("say apple")); setTimeout(ask, Number(process.env.SOON ?? 50_000), "say more"); }`;
  project.write("stopped.js", serverWith(handler));
  const app = await start(recording("node", "stopped.js"));
  await (await fetch(app.url)).text();
  await app.stop();
  const replayed = await retake(["replay", "last"], { SOON: "20" });
  expect(replayed).toMatchObject({ code: 0, stderr: expect.stringContaining("the replay ends here too") });
});

test("a script that sends requests to its own server gives a run for each, and the second replays with the time and id that the first made", async () => {
  const { project, retake, requests } = await chatApp();
  const made = "(globalThis.made ??= [new Date().toISOString(), crypto.randomUUID()])";
  const client = `for (const word of ["a", "b"]) await (await fetch(url + "/" + word)).text(); process.exit();`;
  project.write(
    "own.js",
    serverWith(`async ({ url }, response) => response.end(await ask("say" + url + ${made}))`, client),
  );
  await retake(["record", "--", "node", "own.js"]);
  expect(requests()).toHaveLength(2);
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
});

test("a request whose child calls the model is a run, though its server is stopped at once", async () => {
  const { project, start, retake, requests } = await chatApp();
  const child = `process.getBuiltinModule("child_process").execFile("node", ["child.js"], (_, out) => response.end(out))`;
  project.write("parent.js", serverWith(`(_, response) => ${child}`));
  project.write("child.js", `${ASK} console.log(await ask("say apple"));`);
  const app = await start(recording("node", "parent.js"));
  expect(await (await fetch(app.url)).text()).toContain("apple");
  await app.stop();
  expect(await retake(["replay", requests()[0].id])).toMatchObject(IDENTICAL);
});

test("a start-up that differs and ends the server is named as the cause", async () => {
  const { project, retake } = await chatApp();
  const client = "await fetch(url); process.exit();";
  project.write("own.js", serverWith(`async (_, response) => response.end(await ask("say apple"))`, client));
  await retake(["record", "--", "node", "own.js"]);
  project.write("own.js", 'await (await fetch(process.env.STORE_URL + "/other")).json();');
  const replayed = await retake(["replay", "last"]);
  expect(replayed).toMatchObject({ code: 3, stderr: expect.stringMatching(/start-up differs.*GET \/other/) });
});

test("a model call between requests, once the start-up is over, is a run of its own", async () => {
  const { project, start, tapes } = await chatApp();
  const job = `process.on("SIGUSR1", () => ask("say nightly"));`;
  project.write(
    "job.js",
    serverWith(`async (_, response) => response.end(await ask("say " + process.pid))`, job),
  );
  const app = await start(["--import", "retake/register", "job.js"]);
  const [, pid] = /say (\d+)/.exec(await (await fetch(app.url)).text());
  await until(() => lastOf(tapes()[0], "run.end"));
  process.kill(Number(pid), "SIGUSR1");
  await until(() => tapes().some(({ text }) => text.includes("Noted: say nightly")));
  await app.stop();
  const holders = tapes().filter(({ text }) => text.includes("nightly"));
  expect(holders.map(({ header }) => header.name)).toEqual(["background"]);
});

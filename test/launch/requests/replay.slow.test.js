import { expect, test } from "vitest";
import { recording, until } from "../../support/web-app.js";
import { chatApp } from "./support.js";

const IDENTICAL = { code: 0, stderr: expect.stringContaining("identical") };

async function twoConversations(options) {
  const chat = await chatApp(options);
  const app = await chat.record("http");
  await app.say("a", "say apple");
  await app.say("b", "say banana");
  await app.say("a", "say cherry");
  await app.say("b", "Where is my order?");
  const { stderr } = await app.stop();
  chat.project.takeEffects();
  return { ...chat, stderr };
}

test("the last of four requests replays as its process's first, diverges after an edit, and forks with the model live", async () => {
  const { project, retake, stderr, model, history, requests } = await twoConversations();
  expect(stderr).toContain("recorded 4 requests");
  expect(await project.json(["list"])).toHaveLength(4);
  const before = [model.requests.length, history.requests.length];

  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
  const response = await retake(["replay", "last"], { FOOTER: " Goodbye." });
  expect(response).toMatchObject({ code: 3, stderr: expect.stringContaining("Goodbye") });
  project.write("prompt.txt", "Sell more.");
  expect(await retake(["replay", "last"])).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/Sell more.*left in memory/s),
  });
  expect([model.requests.length, history.requests.length]).toEqual(before);
  expect(project.takeEffects()).toEqual([]);

  const forked = await retake(["fork", "last", "--at", "divergence"]);
  expect(forked).toMatchObject({ code: 0, stdout: expect.stringContaining("It has shipped.") });
  expect(JSON.stringify(model.requests.at(-1).raw)).toContain("Sell more. You work for Acme. Be brief.");
  expect(history.requests.slice(before[1]).map(({ method }) => method)).toEqual(["PUT"]);
  expect(requests().at(-1).header.forkedFrom).toEqual({ run: requests()[3].id, step: 2 });
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
});

test("a fork of an exported request replays in a store that never held its start-up", async () => {
  const { project, retake } = await twoConversations();
  await retake(["export", "last", "-o", "request.retake"]);
  const elsewhere = { RETAKE_DIR: project.path("other-store") };
  await retake(
    ["fork", "request.retake", "--at", "2", "--live", "model", "--", "node", "server.js", "http"],
    elsewhere,
  );
  expect(await retake(["replay", "last"], elsewhere)).toMatchObject(IDENTICAL);
});

test("a request whose client left replays with the client leaving at the same point", async () => {
  const { record, retake, requests, saves } = await chatApp();
  const app = await record("http");
  const reader = (await app.post("/chat", { id: "a", text: "say it slowly" })).body.getReader();
  await reader.read();
  await reader.cancel();
  await until(() => saves() === 1);
  await app.say("b", "say more");
  await app.stop();
  const [aborted] = requests();
  expect(aborted.text).toContain('"aborted":true');
  expect(aborted.text).toContain("(cut off)");
  expect(await retake(["replay", aborted.id])).toMatchObject(IDENTICAL);
});

test("a request that calls no model leaves nothing, but for the set-up that a later one needs", async () => {
  const { record, retake, tapes, requests } = await chatApp();
  const app = await record("http");
  await fetch(`${app.url}/health`);
  await app.say("a", "say apple");
  expect(await (await fetch(`${app.url}/chats`)).text()).toContain("apple");
  await app.say("b", "say banana");
  await app.stop();
  const [first] = requests();
  expect(requests()).toHaveLength(2);
  expect(
    tapes()
      .filter(({ text }) => text.includes("apple"))
      .map(({ id }) => id),
  ).toEqual([first.id]);
  expect(tapes().filter(({ text }) => /\/health|\/chats/.test(text))).toEqual([]);
  expect(await retake(["replay", "last"])).toMatchObject(IDENTICAL);
});

test("a server that an npm script starts through tsx, after another script and beside another server, replays", async () => {
  const { project, start, retake, requests } = await chatApp();
  const scripts = { start: "node front.js & node migrate.js && tsx server.js hono" };
  project.write("package.json", JSON.stringify({ type: "module", scripts }));
  project.write("front.js", 'process.getBuiltinModule("http").createServer().listen(0, "127.0.0.1");');
  project.write("migrate.js", 'await fetch(process.env.STORE_URL + "/migrate", { method: "POST" });');
  const app = await start(recording("npm", "start"));
  await app.say("a", "say apple");
  await app.say("a", "Where is my order?");
  await app.stop();
  expect(await project.json(["list"])).toHaveLength(2);
  expect(await retake(["replay", requests()[1].id])).toMatchObject(IDENTICAL);
});

test("under the preload, a request replays while its server is still running on the same port", async () => {
  const { start, retake } = await chatApp();
  const app = await start(["--import", "retake/register", "server.js", "express"]);
  await app.say("a", "say apple");
  await app.say("a", "say more");
  const port = { PORT: new URL(app.url).port, RETAKE_SANDBOX: "off" };
  await until(async () => (await retake(["show", "last", "--json"])).stdout.includes("PUT"));
  expect(await retake(["replay", "last"], port)).toMatchObject(IDENTICAL);
});

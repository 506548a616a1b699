import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, tapeText } from "../support/runs.js";
import { serve } from "../support/server.js";

const SECRET = 'p4ss/w"ord+0123456789';
// Assembled, so that no scanner takes this file for a leak.
const KEY_SHAPED = ["ghp", "Zq3vB8nM1kL5jH7gF9dS2aP4oI6uY0tR8eW1x"].join("_");

/** Everything that a tape or the journal holds, with stream deltas joined as a reader would join them. */
function storedText(project) {
  const runs = join(project.store, "runs");
  return (
    readdirSync(runs)
      .map((name) => tapeText(join(runs, name)))
      .join("") + readFileSync(join(project.store, "journal"))
  );
}

test("credentials reach no tape or error message, wherever they turn up", async () => {
  const server = await serve(({ url, headers, body }, response) => {
    response.setHeader("Set-Cookie", "sid=cookie-from-the-server; HttpOnly");
    if (url === "/token") return { access_token: "issued-access-token-1" };
    return { url, body, echoed: [headers.authorization, headers["x-api-key"], headers.cookie] };
  });
  const project = createProject({
    "agent.js": `
      import { tool } from "retake";
      process.env.LATE_TOKEN ??= ["loaded", "by", "dotenv", "later"].join("-");
      const { DB_PASSWORD, LATE_TOKEN } = process.env;
      const { access_token } = await (await fetch("${server.url}/token")).json();
      const response = await fetch("${server.url}/?API_Key=query-credential-1&q=" + encodeURIComponent(DB_PASSWORD), {
        method: "POST",
        headers: { AUTHORIZATION: "Bearer " + access_token, "X-Api-Key": "header-credential-1", Cookie: "a=cookie-from-the-client" },
        body: JSON.stringify({ DB_PASSWORD, LATE_TOKEN, nested: JSON.stringify({ DB_PASSWORD }), note: process.env.NOTE }),
      });
      console.log((await response.json()).echoed.length, DB_PASSWORD);
      const read = tool("read-env", (name) => ({ text: DB_PASSWORD, bytes: Buffer.from(DB_PASSWORD), key: "${KEY_SHAPED}", forged: "<secret:DB_PASSWORD>" }));
      const { text, bytes, forged } = read(DB_PASSWORD);
      console.log(text === DB_PASSWORD, String(bytes) === DB_PASSWORD, forged);`,
  });
  const env = { DB_PASSWORD: SECRET };
  const recorded = await project.retake(
    ["record", "--", "node", "agent.js", "--api-key", "flag-credential"],
    { env },
  );
  expect(recorded.code, recorded.stderr).toBe(0);

  const diverged = await project.retake(["replay", "last"], { env: { ...env, NOTE: `${SECRET} changed` } });
  expect(diverged.code).toBe(3);
  const leaks = ["0123456789", "dotenv-later", "-credential", "cookie-from", "issued-access", KEY_SHAPED];
  expect(leaks.filter((leak) => (storedText(project) + diverged.stderr).includes(leak))).toEqual([]);

  await expectIdenticalReplay(project, recorded, { env });
  const withoutSecrets = await project.retake(["replay", "last"]);
  expect(withoutSecrets, withoutSecrets.stderr).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("true true <secret:DB_PASSWORD>"),
  });
});

test("a fork gets its keys from --env-file, as the recording did", async () => {
  const server = await serve(() => ({}));
  const project = createProject({
    ".env": `SHOP_KEY=${SECRET.replace(/\W/g, "")}`,
    "agent.js": `await fetch("${server.url}", { headers: { authorization: process.env.SHOP_KEY } });`,
  });
  await project.retake(["record", "--", process.execPath, "--env-file=.env", "agent.js"]);
  const forked = await project.retake(["fork", "last", "--at", "1"]);
  expect(forked.code, forked.stderr).toBe(0);
  const [recorded, live] = server.requests.map(({ headers }) => headers.authorization);
  expect(live).toBe(recorded);
});

test("a secret that a model spells out over deltas is removed, and the run still replays", async () => {
  const said = `${SECRET} ${KEY_SHAPED} jo@example.com`;
  const server = await serve(async (_request, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const content of said.match(/.{1,3}/g)) {
      const event = `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content } }] })}\n\n`;
      await new Promise((resolve) => response.write(event, resolve));
    }
    response.end("data: [DONE]\n\n");
  });
  const project = createProject({
    "agent.js": `
      import OpenAI from "openai";
      const client = new OpenAI({ baseURL: "${server.url}", apiKey: "none" });
      const messages = [];
      for (const turn of [1, 2]) {
        let content = "";
        for await (const { choices } of await client.chat.completions.create({ model: "m", messages, stream: true })) {
          content += choices[0].delta.content;
          process.stdout.write(choices[0].delta.content);
        }
        messages.push({ role: "assistant", content: content + "\\n" });
        console.log();
      }`,
  });
  const env = { DB_PASSWORD: SECRET };
  await record(project, { env }, "agent.js", ["--redact", String.raw`[\w.]+@example\.com`]);
  const { steps } = await project.json(["show", "last"]);
  expect(steps[0].text).toBe("<secret:DB_PASSWORD:json> <redacted:github-token> <redacted:pattern-1>");
  expect(storedText(project)).not.toMatch(/0123456789|Zq3vB8|jo@/);

  const replayed = await project.retake(["replay", "last"], { env });
  expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining(SECRET) });
  const fork = await project.retake(["fork", "last", "--at", "2"], { env });
  expect(fork).toMatchObject({ code: 4, stderr: expect.stringContaining("<redacted:github-token>") });
  expect(server.requests).toHaveLength(2);
});

test.each([false, true])(
  "signed thinking goes back unaltered in a fork, with streaming %s",
  async (stream) => {
    const reasoning = `The password is ${SECRET}.`;
    const model = await serveModel(() => ({ reasoning, text: "Noted" }));
    const project = createProject({
      "agent.js": `
      import Anthropic from "@anthropic-ai/sdk";
      const client = new Anthropic();
      const messages = [];
      for (const content of ["One", "Two"]) {
        messages.push({ role: "user", content });
        const request = { model: "claude-sonnet-4-5", max_tokens: 100, messages };
        const reply = await (${stream} ? client.messages.stream(request).finalMessage() : client.messages.create(request));
        messages.push({ role: "assistant", content: reply.content });
      }`,
    });
    const env = { ...model.env, DB_PASSWORD: SECRET };
    await record(project, { env });
    expect(storedText(project)).not.toContain("0123456789");
    const fork = await project.retake(["fork", "last", "--at", "2", "--model", "claude-opus-4-5"], { env });
    expect(fork.code, fork.stderr).toBe(0);
    const [, original, forked] = model.requests.map(({ json }) => json);
    expect(original.messages[1].content[0]).toMatchObject({
      thinking: reasoning,
      signature: expect.any(String),
    });
    expect(forked).toEqual({ ...original, model: "claude-opus-4-5" });
  },
);

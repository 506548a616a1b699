import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { frameReply } from "../../../src/providers/index.ts";
import { eventsOfOnlyRun } from "../../frameworks/support.js";
import { NOTHING, openProject, serveSockets } from "./sockets-support.js";

const OPENAI_API_KEY = "sk-scripted-openai-key";

/** Asks for the weather in the city that the user named last, and then reports it. */
function replyTo(items) {
  const { content } = items.findLast(({ role }) => role === "user");
  const city = (content[0].text ?? content).replace("Weather in ", "");
  const { output } = items.at(-1);
  return output ? { text: `${city} is ${output}` } : { toolCalls: [{ name: "weather", args: { city } }] };
}

/** As with `store: false`, a response is known only to the connection that made it. */
function responsesServer(socket) {
  const histories = new Map([[undefined, []]]);
  socket.on("message", async (message) => {
    const body = JSON.parse(message);
    const send = (event) => socket.send(JSON.stringify({ ...event, stream_id: body.stream_id }));
    const history = histories.get(body.previous_response_id);
    if (!history) return send({ type: "error", status: 400, error: { message: "No such response" } });

    const items = history.concat(
      Array.isArray(body.input) ? body.input : { role: "user", content: body.input },
    );
    const reply = { ...replyTo(items), usage: { inputTokens: 1000, outputTokens: 100 } };
    const { chunks } = frameReply("openai-responses", { url: "/v1/responses", body }, reply);
    for (const [, data] of String(Buffer.concat(chunks)).matchAll(/^data: (.*)$/gm)) {
      const event = JSON.parse(data);
      if (event.type === "response.completed")
        histories.set(event.response.id, items.concat(event.response.output));
      send(event);
      if (body.stream_id) await sleep(body.stream_id === "a" ? 4 : 1);
    }
  });
}

/** `sessions` gets the instructions and the conversation of each connection. */
function realtimeServer(sessions, reply = replyTo) {
  const newId = (prefix) => `${prefix}_${randomUUID().slice(0, 8)}`;
  return (socket) => {
    const session = { items: [] };
    sessions.push(session);
    const send = (type, fields) => socket.send(JSON.stringify({ type, event_id: newId("event"), ...fields }));

    async function respond() {
      const { text, toolCalls: [call] = [] } = reply(session.items);
      const [id, response_id] = [newId("item"), newId("resp")];
      const place = { response_id, item_id: id, output_index: 0, content_index: 0 };
      const start = call
        ? { id, type: "function_call", name: call.name, call_id: newId("call"), arguments: "" }
        : { id, type: "message", role: "assistant", content: [] };
      const rest = call
        ? { arguments: JSON.stringify(call.args) }
        : { content: [{ type: "output_text", text }] };
      const item = { ...start, ...rest, status: "completed" };
      send("response.created", { response: { id: response_id, output: [] } });
      send("conversation.item.added", { item: { ...start, status: "in_progress" } });
      for (const delta of text?.match(/.{1,4}/g) ?? [])
        send("response.output_text.delta", { ...place, delta });
      session.items.push(item);
      send("response.output_item.done", { ...place, item });
      // A quick tool sends its result before this.
      await sleep(30);
      send("response.done", { response: { id: response_id, status: "completed", output: [item] } });
    }

    send("session.created", { session: {} });
    socket.on("message", (message) => {
      const event = JSON.parse(message);
      if (event.type === "response.create") respond();
      if (event.type === "session.update") {
        session.instructions = event.session.instructions ?? session.instructions;
        send("session.updated", { session: event.session });
      }
      if (event.type === "conversation.item.create") {
        session.items.push({ id: newId("item"), ...event.item });
        send("conversation.item.added", { item: session.items.at(-1) });
      }
    });
  };
}

/** With `DIE_AT`, the recorded program kills itself there. */
async function record(handle, program, { DIE_AT, ...env } = {}) {
  const project = openProject({ OPENAI_API_KEY, ...env });
  const server = await serveSockets(handle, project.trustedCertificate());
  Object.assign(project.env, {
    SERVER: server.url,
    OPENAI_BASE_URL: `${server.url.replace("ws", "http")}/v1`,
  });
  const command = ["record", "--name", "run", "--", process.execPath, ...program];
  const { stdout } = await (DIE_AT ? project.retake(command, { DIE_AT }) : project.succeed(command));
  server.take();
  project.takeEffects();
  return { project, server, stdout };
}

async function expectOfflineReplay({ project, server, stdout }) {
  expect((await project.succeed(["replay", "run"], { OPENAI_API_KEY: undefined })).stdout).toBe(stdout);
  expect((await project.retake(["replay", "run"], { SUFFIX: "!" })).code).toBe(3);
  expect([server.take(), project.takeEffects()]).toEqual([NOTHING, []]);
}

test("each response on a Responses socket is a priced model step, whatever its lane", async () => {
  const recorded = await record(responsesServer, ["responses.js", "lanes"]);
  expect(recorded.stdout).toBe("Oslo is Sunny,Rome is Sunny\n");
  const { steps, totals } = await recorded.project.json(["show", "run"]);
  expect(steps.filter(({ kind }) => kind === "model")).toHaveLength(4);
  expect(totals).toMatchObject({ inputTokens: 4000, outputTokens: 400, costUsd: expect.closeTo(0.00084, 6) });
  await expectOfflineReplay(recorded);
});

test("a fork of a Responses socket sends only what follows the cut, with the history that it needs", async () => {
  const { project, server } = await record(responsesServer, ["responses.js"]);
  const call = JSON.stringify({ toolCalls: [{ name: "weather", args: { city: "Bern" } }] });
  const forks = [
    [["--at", "2", "--result", call], "Oslo is Sunny", ["gpt-4o-mini"], ["Bern"]],
    [["--at", "3", "--result", '"Rain"'], "Oslo is Rain", ["gpt-4o-mini"], []],
    [["--at", "4", "--model", "gpt-4o"], "Oslo is Sunny", ["gpt-4o"], []],
    [["--at", "4", "--fail", "Overloaded"], "Failed: Overloaded", [], []],
    [["--at", "divergence"], "Oslo is Sunny!", ["gpt-4o-mini"], [], { SUFFIX: "!" }],
  ];
  for (const [flags, answer, models, effects, env] of forks) {
    const { stdout } = await project.succeed(["fork", "run", ...flags], env);
    const { connections, messages } = server.take();
    expect(
      [stdout.trim(), connections, messages.map((text) => JSON.parse(text).model), project.takeEffects()],
      flags.join(" "),
    ).toEqual([answer, models.length, models, effects]);
  }
  await project.succeed(["replay", "last"], { SUFFIX: "!" });
});

// The SDK uses the global WebSocket, which Node has from version 22 on.
test.runIf(globalThis.WebSocket)("an agent on the Responses socket replays offline", async () => {
  const recorded = await record(responsesServer, ["responses-agent.js"]);
  expect(recorded.stdout).toBe("Oslo is Sunny\n");
  await expectOfflineReplay(recorded);
});

test("a live test calls the model over the socket, and serves its tools", async () => {
  const { project, server } = await record(responsesServer, ["responses.js"]);
  await project.succeed(["export", "run", "--output", "tapes/run.retake"]);
  const check = ["--check", "grep -q 'Oslo is Sunny'"];
  await project.succeed(["test", "tapes", "--live", ...check, "--", process.execPath, "responses.js"]);
  expect([server.take().messages.length, project.takeEffects()]).toEqual([2, []]);
});

const contents = ({ items }) => items.map((item) => item.content?.[0].text ?? item.output ?? item.arguments);

test("a Realtime run replays offline", async () => {
  const recorded = await record(realtimeServer([]), ["realtime.js"]);
  expect(recorded.stdout).toBe("Oslo is Sunny\nRome is Sunny\n");
  await expectOfflineReplay(recorded);
});

test("a Realtime tool that was not captured is refused before it runs", async () => {
  const { project } = await record(realtimeServer([]), ["realtime.js"], { UNCAPTURED: "1" });
  const { code, stderr } = await project.retake(["replay", "run"]);
  expect([code, stderr, project.takeEffects()]).toEqual([4, expect.stringContaining('"weather"'), []]);
});

test("a Realtime fork rebuilds the session, with what a skipped tool had sent", async () => {
  const sessions = [];
  const { project, stdout } = await record(realtimeServer(sessions), ["realtime.js"]);
  expect((await project.succeed(["fork", "run", "--at", "3"])).stdout).toBe(stdout);
  expect(project.takeEffects()).toEqual(["Rome"]);
  const [original, rebuilt] = sessions;
  expect([rebuilt.instructions, contents(rebuilt)]).toEqual(["Be brief", contents(original)]);
  expect(rebuilt.items[0].id).toBe(original.items[0].id);
  expect((await project.succeed(["replay", "last"])).stdout).toBe(stdout);
});

test("a RealtimeSession replays offline, and forks at its tool", async () => {
  const sessions = [];
  const recorded = await record(realtimeServer(sessions), ["realtime-agent.js"]);
  await expectOfflineReplay(recorded);
  const { stdout } = await recorded.project.succeed(["fork", "run", "--at", "2", "--result", '"Rain"']);
  expect([stdout, sessions[1].instructions]).toEqual(["Oslo is Rain\n", "Be brief"]);
});

test.each([
  ["Responses", responsesServer, "response.output_text.delta", "Oslo is Sunny\n", []],
  ["Realtime", realtimeServer([]), "Oslo", "Oslo is Sunny\nRome is Sunny\n", ["Rome"]],
])("a %s run that is killed during a response resumes", async (api, handle, DIE_AT, output, effects) => {
  const { project } = await record(handle, [`${api.toLowerCase()}.js`], { DIE_AT });
  const { stdout } = await project.succeed(["resume", "run"]);
  expect([stdout, project.takeEffects()]).toEqual([expect.stringContaining(output), effects]);
});

test("a secret that the model spells out over several messages stays off the tape", async () => {
  const DB_PASSWORD = "QQQQ-ZZZZ-JJJJ-XXXX-VVVV";
  const leak = () => ({ text: `It is ${DB_PASSWORD}, I think` });
  const { project, stdout } = await record(realtimeServer([], leak), ["realtime.js"], { DB_PASSWORD });
  expect(stdout).toContain(DB_PASSWORD);
  const messages = eventsOfOnlyRun(project).map(({ value, text }) => [value, text]);
  expect(JSON.stringify(messages).replaceAll(/<secret:\w+>/g, "")).not.toMatch(/QQ|ZZ|JJ|XX|VV/);
  expect((await project.succeed(["replay", "run"])).stdout).toBe(stdout);
});

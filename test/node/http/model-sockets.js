import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { frameReply } from "../../../src/providers/index.ts";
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
export function responsesServer(socket) {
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
export function realtimeServer(sessions, reply = replyTo) {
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
export async function record(handle, program, { DIE_AT, ...env } = {}) {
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

export async function expectOfflineReplay({ project, server, stdout }) {
  expect((await project.succeed(["replay", "run"], { OPENAI_API_KEY: undefined })).stdout).toBe(stdout);
  expect((await project.retake(["replay", "run"], { SUFFIX: "!" })).code).toBe(3);
  expect([server.take(), project.takeEffects()]).toEqual([NOTHING, []]);
}

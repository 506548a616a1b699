import { OpenAIRealtimeWS } from "openai/realtime/ws";
import { tool } from "retake";

const socket = new OpenAIRealtimeWS({ model: "gpt-realtime" });
const cities = ["Oslo", "Rome"];

/** It sends its own result, so that a fork which skips it has never seen that message. */
async function lookUp({ call_id, city }) {
  process.stderr.write(`effect: ${city}\n`);
  socket.send({
    type: "conversation.item.create",
    item: { type: "function_call_output", call_id, output: "Sunny" },
  });
}
const weather = process.env.UNCAPTURED ? lookUp : tool("weather", lookUp);

function ask() {
  const content = [{ type: "input_text", text: `Weather in ${cities.shift()}${process.env.SUFFIX ?? ""}` }];
  socket.send({ type: "conversation.item.create", item: { type: "message", role: "user", content } });
  socket.send({ type: "response.create" });
}

socket.on("session.created", () => {
  socket.send({ type: "session.update", session: { type: "realtime", instructions: "Be brief" } });
  ask();
});
socket.on("response.output_text.delta", ({ delta }) => {
  process.stdout.write(delta);
  if (delta === process.env.DIE_AT) process.kill(process.pid, "SIGKILL");
});
socket.on("response.done", async ({ response }) => {
  const [{ type, call_id, arguments: args }] = response.output;
  if (type === "function_call") {
    await weather({ call_id, ...JSON.parse(args) });
    return socket.send({ type: "response.create" });
  }
  console.log();
  if (cities.length > 0) ask();
  else socket.close();
});

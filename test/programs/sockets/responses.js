import OpenAI from "openai";
import { ResponsesWS } from "openai/resources/responses/ws";
import { tool } from "retake";

const socket = new ResponsesWS(new OpenAI());
const weather = tool("weather", async ({ city }) => {
  process.stderr.write(`effect: ${city}\n`);
  return "Sunny";
});

const waiting = new Map();
socket.on("response.completed", ({ stream_id, response }) => waiting.get(stream_id).resolve(response));
socket.on("error", (error) => waiting.get(error.error?.stream_id).reject(error));

if (process.env.DIE_AT) socket.on(process.env.DIE_AT, () => process.kill(process.pid, "SIGKILL"));

function create(request) {
  socket.send({ type: "response.create", model: "gpt-4o-mini", store: false, ...request });
  return new Promise((resolve, reject) => waiting.set(request.stream_id, { resolve, reject }));
}

async function ask(city, stream_id) {
  const first = await create({ stream_id, input: `Weather in ${city}` });
  const [{ call_id, arguments: args }] = first.output;
  const output = (await weather(JSON.parse(args))) + (process.env.SUFFIX ?? "");
  const input = [{ type: "function_call_output", call_id, output }];
  const second = await create({ stream_id, previous_response_id: first.id, input });
  return second.output[0].content[0].text;
}

const asked = process.argv[2] === "lanes" ? [ask("Oslo", "a"), ask("Rome", "b")] : [ask("Oslo")];
console.log(await Promise.all(asked).then(String, (error) => `Failed: ${error.error?.error.message}`));
socket.close();

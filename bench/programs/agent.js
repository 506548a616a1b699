// A plain agent loop. $AGENT names the file in recorders/ that wraps its model calls and its tool.
import { complete, startMeter, workload } from "./client.js";

const { wrapModel, wrapTool, finish } = await import(`./recorders/${process.env.AGENT}.js`);

let turn = 0;
const callModel = wrapModel(complete);
const runTool = wrapTool("run", async () => workload.turns[turn].result);
const messages = [
  { role: "system", content: workload.system },
  { role: "user", content: workload.task },
];

if (process.env.METER) startMeter();
for (; turn < workload.turns.length; turn++) {
  const message = await callModel(messages);
  const [call] = message.tool_calls;
  const content = await runTool(JSON.parse(call.function.arguments));
  messages.push(message, { role: "tool", tool_call_id: call.id, content });
}
await finish();
console.log(`${messages.length} messages`);

// The loop of agent.js in LangGraph, with checkpoints in $DATABASE where that is set.
import { complete, startMeter, workload } from "./client.js";
import { compileGraph, THREAD } from "./graph.js";

const ROLES = { system: "system", human: "user", ai: "assistant", tool: "tool" };

function toWire({ type, content, tool_calls, tool_call_id }) {
  const calls = tool_calls?.map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  return { role: ROLES[type], content, tool_calls: calls, tool_call_id };
}

let turn = 0;
const graph = compileGraph({
  database: process.env.DATABASE,
  async model({ messages }) {
    const message = await complete(messages.map(toWire));
    return { messages: [{ ...message, content: message.content ?? "" }] };
  },
  tool({ messages }) {
    const [call] = messages.at(-1).tool_calls;
    return { messages: [{ role: "tool", tool_call_id: call.id, content: workload.turns[turn++].result }] };
  },
  isDone: () => turn === workload.turns.length,
});

startMeter();
const messages = [
  { role: "system", content: workload.system },
  { role: "user", content: workload.task },
];
await graph.invoke({ messages }, { configurable: THREAD, recursionLimit: 2 * workload.turns.length + 2 });
// Closing folds the write-ahead log into the file, so that it is not counted as part of the run.
graph.checkpointer?.db.close();

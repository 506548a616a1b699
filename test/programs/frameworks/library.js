// Records and replays in a process that started without the preload and had its SDK loaded first.
import { record, replay } from "retake";
import { loadAgent } from "./load.js";

const agent = await loadAgent();

async function talk() {
  let answer = "";
  await agent.converse({ system: "You run a shop.", prompt: "Hello", onText: (text) => (answer += text) });
  return answer;
}

const { runId, value } = await record({ name: "shop" }, talk);
await replay(runId, talk);
console.log(value);

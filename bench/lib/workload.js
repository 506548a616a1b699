import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/**
 * A workload is `{ name, system, task, tools, turns }`. Each turn is `{ text, args, result }`: what the model says,
 * the arguments of the one tool call that it makes, and what that tool returns.
 */

/** `calls` turns of source code that never repeats, cut from Node's own library. */
export function madeUpWorkload(calls, { resultLength = 2000 } = {}) {
  const take = sourceReader();
  const tools = Array.from({ length: 10 }, (_, index) => ({
    type: "function",
    function: {
      name: index === 0 ? "run" : `tool_${index}`,
      description: take(120),
      parameters: { type: "object", properties: { command: { type: "string" } }, required: ["command"] },
    },
  }));
  const turns = Array.from({ length: calls }, () => ({
    text: null,
    args: { command: take(160) },
    result: take(resultLength),
  }));
  return { name: `${calls} calls`, system: take(4000), task: "Find the fault.", tools, turns };
}

/** The `count` longest mini-SWE-agent trajectories in `folder`, or none where it is absent. */
export function realWorkloads(folder, count) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder)
    .filter((name) => name.endsWith(".traj.json"))
    .sort((a, b) => statSync(join(folder, b)).size - statSync(join(folder, a)).size)
    .slice(0, count)
    .map((name) => fromTrajectory(name, JSON.parse(readFileSync(join(folder, name), "utf8"))));
}

function fromTrajectory(file, { messages }) {
  const [system, task, ...rest] = messages.map(({ content }) =>
    typeof content === "string" ? content : content.map((part) => part.text).join(""),
  );
  const turns = [];
  for (let at = 0; at + 1 < rest.length; at += 2) {
    const [text, command = ""] = rest[at].split("```bash");
    turns.push({ text, args: { command }, result: rest[at + 1] });
  }
  const name = `${file.replace(/^.*__|\.traj\.json$/g, "")}, ${turns.length} calls`;
  return { name, system, task, tools: madeUpWorkload(0).tools.slice(0, 1), turns };
}

function sourceReader() {
  const source = Object.entries(process.binding("natives"))
    .filter(([name, text]) => typeof text === "string" && !name.startsWith("internal/deps/"))
    .map(([, text]) => text.replace(/^(\/\/.*\n)+/, ""))
    .join("")
    .replace(/[^\n -~]/g, "");
  let position = 0;
  return (length) => {
    position += length;
    if (position > source.length) throw new Error("The workload needs more text than Node's library has");
    return source.slice(position - length, position);
  };
}

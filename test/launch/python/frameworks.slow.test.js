import { expect, test } from "vitest";
import { pythonOf } from "../../support/python.js";
import { createPythonProject, NO_SANDBOX } from "./support.js";

const calls = (...names) => ({ toolCalls: names.map((name) => ({ name, args: { item: "lamp" } })) });

/** Records a program and replays it without the sandbox. Gives what ran in the recording, and its tool steps. */
async function recordAndReplay(script, ...command) {
  const { project, model, retake, record } = await createPythonProject(script);
  const recorded = await record(...command);
  const effects = project.takeEffects().sort();
  model.requests.length = 0;
  const replayed = await retake(["replay", "run"], NO_SANDBOX);
  expect(replayed.code, replayed.stderr).toBe(0);
  expect([replayed.stdout, project.takeEffects(), model.requests]).toEqual([recorded.stdout, [], []]);
  const { steps } = await project.json(["show", "run"]);
  const tools = steps.filter(({ kind, inferred }) => kind === "tool" && !inferred);
  return {
    stdout: recorded.stdout,
    effects,
    tools: tools.map(({ name, status }) => `${name} ${status}`).sort(),
  };
}

test.skipIf(!pythonOf("openai-agents"))("OpenAI Agents replays without running a tool", async () => {
  const turns = [
    calls("look_up", "reserve", "wait"),
    { toolCalls: [{ name: "ask_helper", args: { input: "Which lamp?" } }] },
    { toolCalls: [{ name: "transfer_to_closer", args: {} }] },
    "Reserved.",
  ];
  const script = ({ model }) => (model.endsWith("mini") ? "The red one." : turns.shift());
  expect(await recordAndReplay(script, pythonOf("openai-agents"), "openai_agents_app.py")).toEqual({
    stdout: "closer Reserved. 5\n",
    effects: ["look_up", "reserve", "wait"],
    tools: ["ask_helper ok", "look_up ok", "reserve error", "wait error"],
  });
});

test.skipIf(!pythonOf("langgraph")).each(["sync", "async"])(
  "LangGraph (%s) replays without running a tool",
  async (style) => {
    const turns = [calls("look_up", "reserve", "note", "unknown"), calls("confirm"), "Reserved."];
    const script = () => turns.shift();
    expect(await recordAndReplay(script, pythonOf("langgraph"), "langgraph_app.py", style)).toEqual({
      stdout: expect.stringMatching(/artifact=\{'weight': 2\.0, 7: \(1, 2\)\}.*Interrupt\(value.*Reserved/s),
      effects: ["confirm", "confirm", "look_up", "note", "reserve"],
      tools: ["confirm error", "confirm ok", "look_up ok", "note error", "reserve error"],
    });
  },
);

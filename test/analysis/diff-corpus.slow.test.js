import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { record, tool } from "../../src/index.ts";
import { diffRuns } from "../../src/services/inspect.ts";
import { serveModel } from "../support/model.js";
import { hasShared, sharedFiles } from "../support/shared.js";
import { temporaryStore } from "./tapes.js";

const brief = ({ change, a, b }) => `${change} ${a} ${b}`;

/** A tau-bench conversation as turns: what the user said first, the reply, and the result of its call. */
function turnsOf(messages) {
  const turns = [];
  let said = [];
  for (const { role, content, tool_calls: calls } of messages) {
    const called = calls?.[0].function;
    if (role === "tool") {
      turns.at(-1).result = content;
    } else if (role === "assistant") {
      const call = called && { name: called.name, args: JSON.parse(called.arguments) };
      turns.push({ said, text: content ?? "", call });
      said = [];
    } else {
      said.push({ role, content });
    }
  }
  return turns;
}

/** Records a plain agent loop through the scripted model, and notes the step number of each turn. */
async function recordTurns(model, dir, turns) {
  const steps = new Map();
  const { runId } = await record({ dir }, async () => {
    const messages = [];
    let n = 0;
    for (const turn of turns) {
      model.next = { text: turn.text, toolCalls: turn.call && [turn.call] };
      messages.push(...turn.said);
      const body = JSON.stringify({ model: "gpt-4o", messages });
      const headers = { "content-type": "application/json" };
      const response = await fetch(`${model.url}/v1/chat/completions`, { method: "POST", headers, body });
      const { message } = (await response.json()).choices[0];
      messages.push(message);
      steps.set(turn, ++n);
      if (!turn.call) continue;
      const content = await tool(turn.call.name, async () => turn.result)(turn.call.args);
      messages.push({ role: "tool", tool_call_id: message.tool_calls[0].id, content });
      n++;
    }
  });
  return { runId, steps };
}

/** Each gives the turns that stand in place of `turn`, and the differences that follow from step numbers. */
const MUTATIONS = {
  result: (turn) => turn.call && [[{ ...turn, result: "edited" }], (a, b) => [`changed ${a + 1} ${b + 1}`]],
  reply: (turn) => [[{ ...turn, text: "edited" }], (a, b) => [`changed ${a} ${b}`]],
  prompt: (turn) =>
    turn.said.length > 0 && [
      [{ ...turn, said: turn.said.with(-1, { role: "user", content: "edited" }) }],
      (a, b) => [`changed ${a} ${b}`],
    ],
  args: (turn) =>
    turn.call && [
      [{ ...turn, call: { ...turn.call, args: { edited: true } } }],
      (a, b) => [`changed ${a} ${b}`, `changed ${a + 1} ${b + 1}`],
    ],
  insert: (turn) => [
    [
      { said: turn.said, text: "", call: { name: "inserted", args: {} }, result: "new" },
      { ...turn, said: [] },
    ],
    (_, b) => [`added null ${b}`, `added null ${b + 1}`],
  ],
  remove: (turn) =>
    turn.call && turn.said.length === 0 && [[], (a) => [`removed ${a} null`, `removed ${a + 1} null`]],
};

test.skipIf(!hasShared)(
  "real runs with seeded edits differ at exactly those steps",
  { timeout: 300_000 },
  async () => {
    const { dir } = temporaryStore();
    const model = await serveModel(() => model.next);
    const runs = JSON.parse(readFileSync(sharedFiles("corpus/trajectories/tau-bench")[0], "utf8"));
    const choice = fc.tuple(fc.nat(), fc.constantFrom(...Object.keys(MUTATIONS)));
    const plans = fc.sample(fc.array(choice, { minLength: 3, maxLength: 3 }), {
      seed: 1,
      numRuns: runs.length,
    });
    const applied = new Set();

    for (const [index, { traj }] of runs.entries()) {
      if (index % 2 === 1) continue;
      const turns = turnsOf(traj);
      const planted = new Map();
      for (const [place, name] of plans[index]) {
        const at = place % turns.length;
        // Beside another edit, or where a turn occurs twice, more than one answer would be right.
        const isAlone = ![at - 1, at, at + 1].some((near) => planted.has(turns[near]));
        const isUnique =
          turns.filter(({ call }) => JSON.stringify(call) === JSON.stringify(turns[at].call)).length === 1;
        const mutation = isAlone && (isUnique || !turns[at].call) && MUTATIONS[name](turns[at]);
        if (!mutation) continue;
        planted.set(turns[at], mutation);
        applied.add(name);
      }
      const a = await recordTurns(model, dir, turns);
      const b = await recordTurns(
        model,
        dir,
        turns.flatMap((turn) => planted.get(turn)?.[0] ?? turn),
      );
      const expected = [...planted].flatMap(([turn, [[first], differences]]) =>
        differences(a.steps.get(turn), b.steps.get(first)),
      );
      const { differences } = await diffRuns(a.runId, b.runId, { dir });
      expect(differences.map(brief).sort(), `run ${index}`).toEqual(expected.sort());
    }
    expect(applied.size).toBe(Object.keys(MUTATIONS).length);
  },
);

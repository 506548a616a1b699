import { expect, test } from "vitest";
import { eventsOfOnlyRun } from "../../frameworks/support.js";
import { expectOfflineReplay, realtimeServer, record, responsesServer } from "./model-sockets.js";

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

const contents = ({ items }) => items.map((item) => item.content?.[0].text ?? item.output ?? item.arguments);

test("a Realtime run replays offline", async () => {
  const recorded = await record(realtimeServer([]), ["realtime.js"]);
  expect(recorded.stdout).toBe("Oslo is Sunny\nRome is Sunny\n");
  await expectOfflineReplay(recorded);
});

test("a Realtime tool that was not captured is refused without the sandbox", async () => {
  const { project } = await record(realtimeServer([]), ["realtime.js"], { UNCAPTURED: "1" });
  const { code, stderr } = await project.retake(["replay", "run"], { RETAKE_SANDBOX: "off" });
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

test("a secret that the model spells out over several messages stays off the tape", async () => {
  const DB_PASSWORD = "QQQQ-ZZZZ-JJJJ-XXXX-VVVV";
  const leak = () => ({ text: `It is ${DB_PASSWORD}, I think` });
  const { project, stdout } = await record(realtimeServer([], leak), ["realtime.js"], { DB_PASSWORD });
  expect(stdout).toContain(DB_PASSWORD);
  const messages = eventsOfOnlyRun(project).map(({ value, text }) => [value, text]);
  expect(JSON.stringify(messages).replaceAll(/<secret:\w+>/g, "")).not.toMatch(/QQ|ZZ|JJ|XX|VV/);
  expect((await project.succeed(["replay", "run"])).stdout).toBe(stdout);
});

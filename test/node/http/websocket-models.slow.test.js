import { expect, test } from "vitest";
import { expectOfflineReplay, realtimeServer, record, responsesServer } from "./model-sockets.js";

// The SDK uses the global WebSocket, which Node has from version 22 on.
test.runIf(globalThis.WebSocket)("an agent on the Responses socket replays offline", async () => {
  const recorded = await record(responsesServer, ["responses-agent.js"]);
  expect(recorded.stdout).toBe("Oslo is Sunny\n");
  await expectOfflineReplay(recorded);
});

test("a live test calls the model over the socket, and serves its tools", async () => {
  const { project, server } = await record(responsesServer, ["responses.js"]);
  await project.succeed(["export", "run", "--output", "tapes/run.retake"]);
  const check = ["--check", "grep -q 'Oslo is Sunny'"];
  await project.succeed(["test", "tapes", "--live", ...check, "--", process.execPath, "responses.js"]);
  expect([server.take().messages.length, project.takeEffects()]).toEqual([2, []]);
});

test.each([
  ["Responses", responsesServer, "response.output_text.delta", "Oslo is Sunny\n", []],
  ["Realtime", realtimeServer([]), "Oslo", "Oslo is Sunny\nRome is Sunny\n", ["Rome"]],
])("a %s run that is killed during a response resumes", async (api, handle, DIE_AT, output, effects) => {
  const { project } = await record(handle, [`${api.toLowerCase()}.js`], { DIE_AT });
  const { stdout } = await project.succeed(["resume", "run"]);
  expect([stdout, project.takeEffects()]).toEqual([expect.stringContaining(output), effects]);
});

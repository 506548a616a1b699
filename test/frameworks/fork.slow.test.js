import { expect, test } from "vitest";
import { byScenario } from "./scenarios.js";
import { asksFor, call, FRAMEWORKS, LANGCHAIN, openShop, REPEATS, resultsIn, testSdk } from "./support.js";

const STEPS = 20;

/** Turns of one call or two, whose steps come to `STEPS` with the first turn sized to fit. */
function turnsAfter(setupSteps) {
  const sizes = [4 - setupSteps, 2, 1, 2, 1, 1, 1];
  return sizes.map((size, turn) =>
    Array.from({ length: size }, (_, at) => call("lookup", `item ${turn}.${at}`)),
  );
}

// pi and Strands have no CommonJS build, and their programs ignore LOAD_BY.
for (const { agent, env } of [...FRAMEWORKS, LANGCHAIN]) {
  const title = "a fork, loaded by require, makes exactly the live calls from its cut on";
  testSdk(agent, title, { timeout: 120_000 * REPEATS }, async () => {
    // An MCP run starts by connecting and listing the tools.
    const shop = await openShop(asksFor(...turnsAfter(agent === "mcp" ? 2 : 0)), {
      ...env,
      LOAD_BY: "require",
    });
    const { steps, stdout } = await shop.record("single.js");
    expect(steps).toHaveLength(STEPS);

    // Step 8 is the second of two parallel tools.
    const cuts = REPEATS > 1 ? steps.map(({ n }) => n) : [8];
    for (const cut of cuts) {
      const forked = await shop.retake(["fork", "shop", "--at", String(cut), "--name", "fork"]);
      expect(forked.code, forked.stderr).toBe(0);

      const live = steps.filter(({ n }) => n >= cut);
      const ran = live.filter(({ kind }) => kind === "tool").map(({ args }) => `lookup ${args.item}`);
      if (agent === "mcp" && ran.length > 0) ran.push("server started");
      const requests = live.filter(({ kind }) => kind === "http").length;
      expect(shop.effects(), `at step ${cut}`).toEqual({ requests, ran: ran.sort() });
      expect(forked.stdout === stdout, `at step ${cut}`).toBe(ran.length === 0);
      if (cut === 8) await shop.expectReplay(forked, "fork");
    }
  });
}

for (const agent of ["google-adk", "pi", "strands"]) {
  testSdk(agent, "the model is sent a fork's --fail as the tool's error", async () => {
    const shop = await openShop(asksFor([call("lookup", "tea")]), { AGENT: agent });
    const { tools } = await shop.record("single.js");
    const forked = await shop.retake(["fork", "shop", "--at", String(tools[0].n), "--fail", "Shelf fell"]);
    expect(forked.code, forked.stderr).toBe(0);
    expect(JSON.stringify(resultsIn(shop.model.requests[0].messages))).toContain("Shelf fell");
    expect(shop.effects()).toEqual({ requests: 1, ran: [] });
  });
}

for (const agent of ["ai-sdk", "google-adk", "langchain", "mastra", "strands"]) {
  testSdk(agent, "a fork inside an agent that is used as a tool runs only the rest", async () => {
    const shop = await openShop(byScenario);
    const recorded = await shop.record([`features/${agent}.js`, "agentInTool"]);
    const outline = recorded.steps.map(({ kind, parent = "run" }) => `${kind} in ${parent}`);
    expect(outline).toEqual([
      "http in run",
      "tool in run",
      "http in 2",
      "tool in 2",
      "http in 2",
      "http in run",
    ]);
    // Skipping a tool whole is the engine's work, and the same under every SDK.
    if (agent === "ai-sdk") await shop.expectReplay(recorded);

    const forked = await shop.retake(["fork", "shop", "--at", "5"]);
    expect(forked.code, forked.stderr).toBe(0);
    expect(shop.effects()).toEqual({ requests: 2, ran: [] });
  });
}

test("langchain: --result takes a message in the form that show prints", async () => {
  const shop = await openShop(byScenario);
  const [{ n, callId }] = (await shop.record(["features/langchain.js", "message"])).tools;
  const result = JSON.stringify({ "langchain:ToolMessage": { content: "Sold out", tool_call_id: callId } });
  const forked = await shop.retake(["fork", "shop", "--at", String(n), "--result", result]);
  expect(forked.code, forked.stderr).toBe(0);
  expect(resultsIn(shop.model.requests[0].messages)).toMatchObject([{ result: "Sold out" }]);
});

import { expect, test } from "vitest";
import { asksFor, call, FRAMEWORKS, IS_THOROUGH, openShop, REPEATS, resultsIn } from "./support.js";

const STEPS = 20;

/** Turns of one call or two, whose steps come to `STEPS` with the first turn sized to fit. */
function turnsAfter(setupSteps) {
  const sizes = [4 - setupSteps, 2, 1, 2, 1, 1, 1];
  return sizes.map((size, turn) =>
    Array.from({ length: size }, (_, at) => call("lookup", `item ${turn}.${at}`)),
  );
}

test.each(FRAMEWORKS)(
  "a fork of a run of $name, loaded by require, makes exactly the live calls from its cut on",
  { timeout: 120_000 * REPEATS },
  async ({ env, via }) => {
    // An MCP run starts by connecting and listing the tools.
    const shop = await openShop(asksFor(...turnsAfter(via === "mcp" ? 2 : 0)), {
      ...env,
      LOAD_BY: "require",
    });
    const { steps, stdout } = await shop.record("single.js");
    expect(steps).toHaveLength(STEPS);

    // Step 8 is the second of two parallel tools.
    const cuts = IS_THOROUGH ? steps.map(({ n }) => n) : [8];
    for (const cut of cuts) {
      const forked = await shop.retake(["fork", "shop", "--at", String(cut), "--name", "fork"]);
      expect(forked.code, forked.stderr).toBe(0);

      const live = steps.filter(({ n }) => n >= cut);
      const ran = live.filter(({ kind }) => kind === "tool").map(({ args }) => `lookup ${args.item}`);
      if (via === "mcp" && ran.length > 0) ran.push("server started");
      const requests = live.filter(({ kind }) => kind === "http").length;
      expect(shop.effects(), `at step ${cut}`).toEqual({ requests, ran: ran.sort() });
      expect(forked.stdout === stdout, `at step ${cut}`).toBe(ran.length === 0);
      if (cut === 8 && (IS_THOROUGH || via === "mcp")) await shop.expectReplay(forked, "fork");
    }
  },
);

test.each(["anthropic", "google-genai", "mcp"])(
  "%s sends the model a bare --result in the form that it needs",
  async (AGENT) => {
    const script = asksFor([call("lookup", "tea"), call("lookup", "milk")]);
    const shop = await openShop(script, { AGENT, STREAM: "no" });
    const { tools } = await shop.record("single.js");
    const forked = await shop.retake(["fork", "shop", "--at", String(tools[1].n), "--result", '{"stock":0}']);
    expect(forked.code, forked.stderr).toBe(0);
    const [tea, milk] = resultsIn(shop.model.requests[0].messages).map(({ result }) => result);
    expect(JSON.stringify(tea)).toContain("tea is on shelf");
    expect(milk).toEqual(AGENT === "google-genai" ? { stock: 0 } : '{"stock":0}');
    expect(shop.effects()).toEqual({ requests: 1, ran: [] });
  },
);

test("--model reaches the AI Gateway, which takes it in a header", async () => {
  const shop = await openShop(() => "Hi");
  const gateway = `createGateway({ baseURL: "${shop.model.url}/v4/ai", apiKey: "key" })`;
  shop.project.write(
    "main.js",
    `import { createGateway, generateText } from "ai";
     await generateText({ model: ${gateway}("openai/gpt-4o"), prompt: "Hello" });`,
  );
  await shop.record("main.js");
  await shop.retake(["fork", "shop", "--at", "1", "--model", "xai/grok-4"]);
  expect(shop.model.requests[0].headers["ai-language-model-id"]).toBe("xai/grok-4");
});

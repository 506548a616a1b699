import { expect, test } from "vitest";
import { asksFor, call, openShop, resultsIn, testSdk } from "./support.js";

for (const AGENT of ["anthropic", "google-adk", "google-genai", "mcp", "pi", "strands"]) {
  testSdk(AGENT, "the model is sent a bare --result in the form that it needs", async () => {
    const script = asksFor([call("lookup", "tea"), call("lookup", "milk")]);
    const shop = await openShop(script, { AGENT, STREAM: "no" });
    const { tools } = await shop.record("single.js");
    const forked = await shop.retake(["fork", "shop", "--at", String(tools[1].n), "--result", '{"stock":0}']);
    expect(forked.code, forked.stderr).toBe(0);
    const [tea, milk] = resultsIn(shop.model.requests[0].messages).map(({ result }) => result);
    expect(JSON.stringify(tea)).toContain("tea is on shelf");
    expect(milk).toEqual(AGENT.startsWith("google") ? { stock: 0 } : '{"stock":0}');
    expect(shop.effects()).toEqual({ requests: 1, ran: [] });
  });
}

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

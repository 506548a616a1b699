import { expect } from "vitest";
import { asksFor, call, openShop, testSdk } from "./support.js";

const POLICY = `export default [{
  name: "no-milk",
  before: ({ args }) => (args.item === "milk" ? { action: "skip", output: "Milk is off limits" } : undefined),
}];`;

for (const AGENT of ["ai-sdk", "google-adk", "google-genai", "pi", "strands"]) {
  testSdk(AGENT, "a policy keeps a call from running", async () => {
    const shop = await openShop(asksFor([call("lookup", "tea"), call("lookup", "milk")]), {
      AGENT,
      STREAM: "no",
    });
    shop.project.write("policy.js", POLICY);
    const recorded = await shop.record("single.js", ["--policy", "policy.js"]);
    expect(recorded.ran).toEqual(["lookup tea"]);
    expect(recorded.stdout.replaceAll("\n", "")).toContain("Milk is off limits");
    await shop.expectReplay(recorded);
  });
}

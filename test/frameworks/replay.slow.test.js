import { expect, test } from "vitest";
import { recordConcurrent } from "./concurrent.js";
import {
  asksFor,
  call,
  FRAMEWORKS,
  LANGCHAIN,
  OTHER_VERSIONS,
  openShop,
  REPEATS,
  testSdk,
} from "./support.js";

for (const { agent, env } of [...FRAMEWORKS, LANGCHAIN]) {
  testSdk(
    agent,
    "replay tells an edited prompt from the recorded one",
    { timeout: 120_000 * REPEATS },
    async () => {
      const { shop, recorded } = await recordConcurrent(env);
      for (let repeat = 0; repeat < REPEATS; repeat++) await shop.expectReplay(recorded);

      const edited = await shop.retake(["replay", "shop"], { GREETING: "Good evening" });
      expect(edited.code, edited.stderr).toBe(3);
      expect(edited.stderr).toContain("Good evening");
      expect(shop.effects()).toEqual({ requests: 0, ran: [] });
    },
  );
}

// fork.slow.test.js loads the newest versions by `require`.
const loadings = OTHER_VERSIONS.flatMap((sdk) => ["import", "require"].map((by) => ({ ...sdk, by })));

test.each(loadings)("$name replays when loaded by $by", async ({ env, by }) => {
  const calls = [call("lookup", "slow tea"), call("lookup", "milk")];
  const shop = await openShop(asksFor(calls), { ...env, LOAD_BY: by });
  const recorded = await shop.record("single.js");
  expect(recorded.tools).toMatchObject(calls);
  await shop.expectReplay(recorded);
});

test("AI SDK 6: a refused call replays", async () => {
  const shop = await openShop(asksFor([call("lookup", "tea")]), OTHER_VERSIONS[0].env);
  await shop.expectReplay(await shop.record(["features/ai-sdk.js", "refusal"]));
});

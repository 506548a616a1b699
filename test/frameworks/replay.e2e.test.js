import { expect, test } from "vitest";
import { recordConcurrent } from "./concurrent.js";
import { asksFor, call, FRAMEWORKS, openShop } from "./support.js";

// replay.slow.test.js does this with every framework.
test("concurrent streamed conversations replay exactly", async () => {
  const { shop, recorded } = await recordConcurrent(FRAMEWORKS[0].env);
  await shop.expectReplay(recorded);
});

test("a hand-written loop replays once its tools are wrapped", async () => {
  const shop = await openShop(asksFor([call("lookup", "slow tea"), call("lookup", "milk")]), {
    AGENT: "plain-loop",
  });
  const recorded = await shop.record("single.js");
  expect(recorded.ran).toEqual(["lookup milk", "lookup slow tea"]);
  await shop.expectReplay(recorded);
});

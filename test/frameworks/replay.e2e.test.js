import { describe, expect, test } from "vitest";
import {
  asksFor,
  call,
  FRAMEWORKS,
  IS_THOROUGH,
  OTHER_VERSIONS,
  openShop,
  quoteResults,
  REPEATS,
  resultsIn,
} from "./support.js";

/** Fails its first request once, asks for parallel tools twice, and gives the first customer one that throws. */
function busyShop() {
  let hasFailed = false;
  return ({ messages }) => {
    if (!hasFailed) {
      hasFailed = true;
      return { status: 500, headers: { "retry-after-ms": "20" } };
    }
    // Google's SDK makes a message of each streamed chunk, so turns are counted by their results.
    const turn = resultsIn(messages).length / 2;
    const isFirst = JSON.stringify(messages).includes("I am first");
    const turns = [
      [call("lookup", "slow tea"), call("lookup", "milk")],
      [call("lookup", "bread"), call(isFirst ? "reserve" : "lookup", "jam")],
    ];
    if (turn < turns.length) return { text: "Let me check that.", toolCalls: turns[turn], chunkDelayMs: 1 };
    return { text: quoteResults(messages), chunkDelayMs: 1 };
  };
}

describe.each(FRAMEWORKS)("$name", ({ env }) => {
  const timeout = 120_000 * REPEATS;

  test("concurrent streamed conversations replay exactly, and an edited prompt does not", {
    timeout,
  }, async () => {
    const shop = await openShop(busyShop(), env);
    const recorded = await shop.record("concurrent.js");
    expect(recorded.tools).toHaveLength(8);
    expect(recorded.ran).toContain("reserve jam");
    expect(shop.events().filter(({ status }) => status === 500)).toHaveLength(1);
    expect(recorded.stdout).toContain("second: ");

    for (let repeat = 0; repeat < REPEATS; repeat++) await shop.expectReplay(recorded);

    const edited = await shop.retake(["replay", "shop"], { GREETING: "Good evening" });
    expect(edited.code, edited.stderr).toBe(3);
    expect(edited.stderr).toContain("Good evening");
    expect(shop.effects()).toEqual({ requests: 0, ran: [] });
  });
});

// fork.test.js loads the newest versions by `require`.
const loadings = OTHER_VERSIONS.flatMap((sdk) =>
  (IS_THOROUGH ? ["import", "require"] : ["require"]).map((by) => ({ ...sdk, by })),
);

test.each(loadings)("$name replays when loaded by $by", async ({ env, by }) => {
  const shop = await openShop(asksFor([call("lookup", "slow tea"), call("lookup", "milk")]), {
    ...env,
    LOAD_BY: by,
  });
  const recorded = await shop.record("single.js");
  expect(recorded.tools).toMatchObject([call("lookup", "slow tea"), call("lookup", "milk")]);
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

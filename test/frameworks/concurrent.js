import { expect } from "vitest";
import { call, openShop, quoteResults, resultsIn } from "./support.js";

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

/** Records two streamed conversations that run at once, with a retry, parallel tools and a tool that throws. */
export async function recordConcurrent(env) {
  const shop = await openShop(busyShop(), env);
  const recorded = await shop.record("concurrent.js");
  expect(recorded.tools).toHaveLength(8);
  expect(recorded.ran).toContain("reserve jam");
  expect(shop.events().filter(({ status }) => status === 500)).toHaveLength(1);
  expect(recorded.stdout).toContain("second: ");
  return { shop, recorded };
}

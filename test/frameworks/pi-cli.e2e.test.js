import { expect } from "vitest";
import { asksFor, openShop, testSdk } from "./support.js";

const CLI = "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js";

testSdk("pi", "the bundled CLI replays without running its tools", async () => {
  const calls = [
    { name: "read", args: { path: "notes.txt" } },
    { name: "bash", args: { command: "echo shell ran | tee -a ran.log; echo $RANDOM; exit 3" } },
  ];
  const shop = await openShop(asksFor(calls), {
    PI_CODING_AGENT_DIR: "pi-home",
    PI_OFFLINE: "1",
    PI_SKIP_VERSION_CHECK: "1",
    PI_TELEMETRY: "0",
  });
  shop.project.write("notes.txt", "colour: red");
  shop.project.write(
    "pi-home/models.json",
    JSON.stringify({ providers: { anthropic: { baseUrl: shop.model.url } } }),
  );

  const recorded = await shop.record([CLI, "--provider", "anthropic", "--no-session", "-p", "Hello"]);
  expect(recorded).toMatchObject({ tools: calls, ran: ["shell ran"], requests: 2 });
  expect(recorded.stdout).toContain("colour: red");
  await shop.expectReplay(recorded);
});

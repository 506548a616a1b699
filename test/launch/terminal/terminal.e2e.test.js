import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { hasSandbox } from "../../support/sandbox.js";
import { KEY, setUp, testChat } from "./support.js";

describe.runIf(hasSandbox)("a chat that is not Node", () => testChat(["./chat.sh"]));

async function mistype(terminal) {
  terminal.type("!");
  await terminal.shows("!");
  terminal.type("\x7f");
  await terminal.shows("> ");
}

test("a Node program that draws a screen replays its keys and its terminal's answers, and keeps a typed key secret", async () => {
  const chat = await setUp();
  const terminal = chat.onTerminal("record", "--name", "run", "--", "node", "screen.js");
  await terminal.shows("ready");
  for (let length = 1; length <= KEY.length; length++) {
    if (length === 3) await mistype(terminal);
    terminal.type(KEY[length - 1]);
    await terminal.shows(`> ${KEY.slice(0, length)}`);
  }
  await sleep(300);
  terminal.type("\r");
  await terminal.shows("answer 1");
  terminal.type("\x04");
  expect(await terminal.exited).toBe(0);
  expect(chat.asked()).toEqual([`${KEY} (91x33, row 7)`]);
  expect(await chat.storedText()).not.toContain(KEY.slice(-10));
  expect((await chat.project.retake(["show", "run"])).stdout).toContain(
    "typed  <secret:SERVICE_API_KEY>[Enter]",
  );

  const replayed = await chat.replay({ RETAKE_SANDBOX: "off", SERVICE_API_KEY: undefined });
  expect(replayed, replayed.stderr).toMatchObject({
    code: 0,
    allowed: expect.stringContaining("drew a screen"),
  });
  const again = chat.onTerminal("replay", "run");
  expect(await again.exited, again.output).toBe(0);
  expect(again.output).toContain("answer 1");
  for (const asksForInput of ["\x1b[6n", "\x1b[?1004h"]) expect(again.output).not.toContain(asksForInput);
});

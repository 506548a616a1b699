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

test.runIf(hasSandbox).each([
  ["piped to the command", "cat task | $RECORD ./chat.sh"],
  ["a file for a child of Node", "$RECORD node launcher.js < task"],
])("a chat that is not Node is served input that was %s", async (_, line) => {
  const { shell, replay, asked } = await setUp();
  const recorded = await shell(line);
  expect(asked()).toEqual(["One ()", "Two ()"]);
  expect(await replay({}, { input: "Other\n" })).toMatchObject({ code: 0, stdout: recorded.stdout });
});

const LOGIN = `process.stdin.setRawMode(true).on("data", (keys) => {
  if (String(keys) === "\\r") process.exit();
  process.stdout.write("*".repeat(keys.length));
});
process.stdout.write("Password: ");`;

test("a password that Node reads as raw keys stays off the tape, and replays", async () => {
  const chat = await setUp();
  chat.project.write("login.js", LOGIN);
  const terminal = chat.onTerminal("record", "--name", "run", "--", "node", "login.js");
  await terminal.shows("Password: ");
  terminal.type("sesame");
  await terminal.shows("******");
  terminal.type("\r");
  expect(await terminal.exited).toBe(0);
  expect(await chat.storedText()).not.toContain("sesame");
  expect(await chat.replay()).toMatchObject({ code: 0, allowed: expect.stringContaining("password") });
});

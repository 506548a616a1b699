import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { Store } from "../../../src/storage/store.ts";
import { serveModel } from "../../support/model.js";
import { CLI, createProject } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { onTerminal } from "../../support/terminal.js";

const LAUNCHER = `import { spawn } from "node:child_process";
spawn("./chat.sh", { stdio: "inherit" }).on("exit", (code) => process.exit(code));`;
const KEY = "sk-test-4f9a1c7e2b8d6035";

async function mistype(terminal) {
  terminal.type("!");
  await terminal.shows("!");
  terminal.type("\x7f");
  await terminal.shows("> ");
}

async function setUp() {
  const project = createProject({ "launcher.js": LAUNCHER });
  for (const name of ["chat.sh", "screen.js"]) project.copyProgram(`terminal/${name}`, name);
  let count = 0;
  const model = await serveModel(() => `answer ${++count}`);
  const env = { ...model.env, SERVICE_API_KEY: KEY };
  return {
    project,
    env,
    asked: () => model.requests.splice(0).map(({ json }) => json.messages[0].content),
    onTerminal: (...args) => onTerminal(project, [process.execPath, CLI, ...args], env),
    async replay(more, options) {
      const result = await project.retake(["replay", "run", "--report", "report.json"], {
        env: { ...env, ...more },
        ...options,
      });
      const { allowed } = JSON.parse(readFileSync(project.path("report.json"), "utf8"));
      return { ...result, allowed: allowed.map(({ message }) => message).join("\n") };
    },
    async storedText() {
      const tape = new Store({ dir: project.store }).open((await project.json(["show", "run"])).id);
      return [...tape.events()].map((event) => event.text ?? JSON.stringify(event)).join("");
    },
  };
}

describe.runIf(hasSandbox).each([
  ["the command", ["./chat.sh"]],
  ["a child of Node", ["node", "launcher.js"]],
])("a chat that is not Node, as %s", (_, command) => {
  test("replays what was typed with no terminal, at the recorded sizes, and compares its lines", async () => {
    const chat = await setUp();
    const terminal = chat.onTerminal("record", "--name", "run", "--", ...command);
    await terminal.shows("Password: ");
    terminal.type("opensesame\r");
    await terminal.shows("you> ");
    terminal.type("Hello\r");
    await terminal.shows("answer 1");
    terminal.resize(70, 20);
    await sleep(100);
    terminal.type("Again\r");
    await terminal.shows("answer 2");
    terminal.type("\x04");
    expect(await terminal.exited).toBe(0);
    expect(chat.asked()).toEqual(["Hello (33 91)", "Again (20 70)"]);
    expect(await chat.storedText()).not.toContain("opensesame");

    const replayed = await chat.replay();
    expect(replayed, replayed.stderr).toMatchObject({
      code: 0,
      allowed: expect.stringContaining("password"),
    });
    expect(replayed.stdout).toContain("you> Hello\nmodel: answer 1\n");
    expect((await chat.replay({ PROMPT: "me" })).stderr).toContain("stdout differs");
    expect(chat.asked()).toEqual([]);
  });

  test("is served the input that was piped to it", async () => {
    const { project, env, replay, asked } = await setUp();
    const recorded = await project.retake(["record", "--name", "run", "--", ...command], {
      env,
      input: "One\nTwo\n",
    });
    expect(asked()).toEqual(["One ()", "Two ()"]);
    expect(await replay({}, { input: "Other\n" })).toMatchObject({ code: 0, stdout: recorded.stdout });
  });
});

test.runIf(hasSandbox)(
  "Ctrl-Z and Ctrl-C act on a recorded program as on any job, and a fork hands over the keyboard",
  async () => {
    const { project, env, asked } = await setUp();
    const retake = `${process.execPath} ${CLI}`;
    const shell = onTerminal(project, ["sh", "-i"], { ...env, PS1: "shell: " });
    async function answer(prompt, keys) {
      await shell.shows(prompt);
      shell.type(keys);
    }
    await answer("shell: ", `before=$(stty -g); ${retake} record --name run -- ./chat.sh\r`);
    await answer("Password: ", "\r");
    await answer("you> ", "\x1a");
    await answer("shell: ", "fg\r");
    await shell.shows("./chat.sh");
    await sleep(300);
    shell.type("Hello\r");
    await answer("answer 1", "\x03");
    await answer("shell: ", `[ "$(stty -g)" = "$before" ] && ${retake} fork run --at 1\r`);
    await answer("Password: ", "\r");
    await answer("answer 2", "Mine\r");
    await answer("answer 3", "\x04");
    await shell.shows("shell: ");
    expect(asked()).toEqual(["Hello (33 91)", "Hello (33 91)", "Mine (33 91)"]);
    expect((await project.json(["show", "run"])).signal).toBe("SIGINT");
  },
);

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

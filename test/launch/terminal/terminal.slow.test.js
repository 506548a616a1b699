import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { CLI } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { onTerminal } from "../../support/terminal.js";
import { setUp, testChat } from "./support.js";

describe.runIf(hasSandbox)("a chat that Node launches", () => testChat(["node", "launcher.js"]));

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
    shell.type("\x1a");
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
    expect((await project.json(["show", "run"])).exitCode).toBe(130);
  },
);

const READLINE = `import { execSync } from "node:child_process";
import { readSync } from "node:fs";
import { createInterface } from "node:readline/promises";
execSync("stty -echo", { stdio: "inherit" });
console.log("Password:");
const length = readSync(0, Buffer.alloc(99));
execSync("stty echo", { stdio: "inherit" });
const lines = createInterface({ input: process.stdin, output: process.stdout });
const name = await lines.question("Name? ");
console.log(process.env.GREETING ?? "Hello", name, String(length));
if (process.env.STAYS) setInterval(() => {}, 1000);
lines.close();`;

test("a Node program's lines are compared as edited, its password is not kept, and it must end after its last key", async () => {
  const chat = await setUp({ "ask.js": READLINE });
  const terminal = chat.onTerminal("record", "--name", "run", "--", "node", "ask.js");
  await terminal.shows("Password:");
  terminal.type("opensesame\r");
  await terminal.shows("Name? ");
  for (const [keys, shown] of [
    ["Aa", "Aa"],
    ["\x1b[D", "D"],
    ["d", "Ada"],
    ["\r", "Hello"],
  ]) {
    terminal.type(keys);
    await terminal.shows(shown);
  }
  expect(await terminal.exited).toBe(0);
  expect(terminal.output).toContain("Hello Ada 11");
  expect(await chat.storedText()).not.toContain("opensesame");

  expect(await chat.replay()).toMatchObject({ code: 0, allowed: "" });
  expect((await chat.replay({ GREETING: "Bye" })).stderr).toContain("+ Bye Ada 11");
  expect((await chat.replay({ STAYS: "1" })).stderr).toContain("the program did not end");
});

const READS_LATER = `import { spawnSync } from "node:child_process";
spawnSync("./idle.sh", { stdio: "inherit" });
process.stdin.pipe(process.stdout);`;

test.each([
  ["a file, to the shell", "{ $RECORD ./idle.sh; cat; } < task"],
  ["a pipe, to the Node program above it", "cat task | $RECORD node reads-later.js"],
])("a command that reads no input leaves %s", async (_, line) => {
  const { project, shell } = await setUp();
  writeFileSync(project.path("idle.sh"), "#!/bin/sh\nsleep 0.1\n", { mode: 0o755 });
  project.write("reads-later.js", READS_LATER);
  expect((await shell(line)).stdout).toBe("One\nTwo\n");
});

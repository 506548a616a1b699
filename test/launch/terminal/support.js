import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Store } from "../../../src/storage/store.ts";
import { serveModel } from "../../support/model.js";
import { CLI, createProject } from "../../support/project.js";
import { onTerminal } from "../../support/terminal.js";

const LAUNCHER = `import { spawn } from "node:child_process";
spawn("./chat.sh", { stdio: "inherit" }).on("exit", (code) => process.exit(code));`;
export const KEY = "sk-test-4f9a1c7e2b8d6035";

export async function setUp(files) {
  const project = createProject({ "launcher.js": LAUNCHER, ...files });
  for (const name of ["chat.sh", "screen.js"]) project.copyProgram(`terminal/${name}`, name);
  let count = 0;
  const model = await serveModel(() => `answer ${++count}`);
  const env = { ...model.env, SERVICE_API_KEY: KEY };
  return {
    project,
    env,
    asked: () => model.requests.splice(0).map(({ json }) => json.messages[0].content),
    onTerminal: (...args) => onTerminal(project, [process.execPath, CLI, ...args], env),
    /** Runs a shell line, in which `$RECORD` starts a recording, and the file `task` holds two lines. */
    shell(line) {
      project.write("task", "One\nTwo\n");
      const RECORD = `node ${CLI} record --name run --`;
      return project.start("sh", ["-c", line], { env: { ...env, RECORD } }).done;
    },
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

/** The tests of chat.sh, which `command` starts. */
export function testChat(command) {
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
}

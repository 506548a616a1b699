import { spawn } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli.js");

const SDKS = join(ROOT, "test/sdks/node_modules");

/** No key, store or colour setting of the developer's reaches a test, and no SDK reports home. */
export const BASE_ENV = {
  PATH: process.env.PATH,
  HOME: process.env.HOME,
  // Each recording would otherwise load Intl to find this.
  TZ: new Intl.DateTimeFormat().resolvedOptions().timeZone,
  NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, "test/support/loopback-only.cjs"))}`,
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  MASTRA_TELEMETRY_DISABLED: "1",
  LANGSMITH_TRACING: "false",
  npm_config_update_notifier: "false",
};

/** How a test program reports a side effect. A file would not do, since replays and forks hide what they write. */
const EFFECT_LINE = /^effect: (.*)\n/gm;

/** A user's project in a temporary folder, with Retake and the SDKs installed. Removed when the test ends. */
export function createProject(files = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "retake-test-")));
  const children = new Set();
  const effects = [];
  onTestFinished(() => {
    for (const child of children) child.kill("SIGKILL");
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });

  mkdirSync(join(dir, "node_modules"));
  symlinkSync(ROOT, join(dir, "node_modules/retake"), "junction");
  for (const name of readdirSync(SDKS)) symlinkSync(join(SDKS, name), join(dir, "node_modules", name));

  const project = {
    dir,
    store: join(dir, ".retake"),
    path: (name) => join(dir, name),

    write(name, content) {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), content);
    },

    link: (target, name) => symlinkSync(target, join(dir, name), "junction"),

    /** Copies a file or folder of test/programs into the project. */
    copyProgram(name, as = name) {
      cpSync(join(ROOT, "test/programs", name), join(dir, as), { recursive: true });
    },

    /** Starts a command. `done` gives `{ code, signal, stdout, stderr }`; `input: null` leaves stdin open. */
    start(command, args, { env = {}, input = "", cwd = dir, ...options } = {}) {
      const childEnv = { ...BASE_ENV, RETAKE_DIR: project.store, ...env };
      const child = spawn(command, args, { cwd, env: childEnv, ...options });
      children.add(child);
      const output = { stdout: "", stderr: "" };
      for (const stream of ["stdout", "stderr"]) {
        child[stream].setEncoding("utf8").on("data", (text) => {
          output[stream] += text;
        });
      }
      // A program may end without reading its input.
      child.stdin.on("error", () => {});
      if (input !== null) child.stdin.end(input);
      const done = new Promise((resolve, reject) => {
        child.on("error", reject);
        child.on("close", (code, signal) => {
          effects.push(...Array.from(output.stderr.matchAll(EFFECT_LINE), ([, effect]) => effect));
          resolve({ code, signal, stdout: output.stdout, stderr: output.stderr.replace(EFFECT_LINE, "") });
        });
      });
      return { child, output, done };
    },

    /** What the commands that have ended since the last call printed as `effect: TEXT`. Their `stderr` lacks it. */
    takeEffects: () => effects.splice(0),

    node: (args, options) => project.start(process.execPath, args, options).done,
    retake: (args, options) => project.node([CLI, ...args], options),

    /** The parsed output of a command run with `--json`. */
    async json(args, options) {
      const { code, stdout, stderr } = await project.retake([...args, "--json"], options);
      if (code !== 0) throw new Error(`retake ${args.join(" ")} exited ${code}\n${stderr}`);
      return JSON.parse(stdout);
    },
  };

  const all = { "package.json": '{ "type": "module" }\n', ...files };
  for (const [name, content] of Object.entries(all)) project.write(name, content);
  return project;
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const program = (name) => fromRoot(`bench/programs/${name}`);
export const CLI = fromRoot("dist/cli.js");
export const PRELOAD = fromRoot("dist/preload.cjs");

/**
 * Nothing of the developer's is inherited: NODE_EXTRA_CA_CERTS alone can triple Node's start-up. The key gives
 * redaction a secret to look for, and the rest give the environment an everyday size.
 */
const ENV = {
  PATH: process.env.PATH,
  HOME: process.env.HOME,
  OPENAI_API_KEY: "sk-proj-benchmark0123456789abcdefghijklmnopqrstuvwxyz",
  ...Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`SETTING_${index}`, `value ${index}`])),
};

/** Calls `use` with a temporary folder, which is also where each process in it keeps its store. */
export async function inFolder(use) {
  const dir = mkdtempSync(join(tmpdir(), "retake-bench-"));
  try {
    return await use(dir);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/** Runs Node to its end. Gives its wall time, its output, and the JSON that it wrote to descriptor 3, if any. */
export async function runNode(args, { dir, env, node = process.execPath, exitCode = 0 }) {
  const startedAt = performance.now();
  const child = spawn(node, args, {
    cwd: dir,
    env: { ...ENV, RETAKE_DIR: join(dir, "store"), ...env },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const ended = new Promise((resolve, reject) => child.on("close", resolve).on("error", reject));
  const [code, stdout, stderr, report] = await Promise.all([ended, ...child.stdio.slice(1).map(text)]);
  if (code !== exitCode) throw new Error(`node ${args.join(" ")} exited with ${code}\n${stderr}`);
  return { wallMs: performance.now() - startedAt, stdout, ...(report && JSON.parse(report)) };
}

/** Starts a server that prints its URL. */
export async function startServer(args, { dir, env }) {
  const child = spawn(process.execPath, args, {
    cwd: dir,
    env: { ...ENV, RETAKE_DIR: join(dir, "store"), ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  const [line] = await Promise.race([once(child.stdout, "data"), closed]);
  if (child.exitCode !== null) throw new Error(`node ${args.join(" ")} exited with ${child.exitCode}`);
  return { url: String(line).trim(), stop: () => child.kill() && closed };
}

/** The environment in which programs/agent.js or programs/graph-agent.js works through `workload`. */
export function agentEnv(dir, workload, model, { streamed = false } = {}) {
  const path = join(dir, "workload.json");
  writeFileSync(path, JSON.stringify({ ...workload, streamed }));
  return { WORKLOAD: path, MODEL_URL: model.url };
}

export function bytesIn(folder) {
  return readdirSync(folder, { recursive: true })
    .map((name) => statSync(join(folder, name)))
    .reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0);
}

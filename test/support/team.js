// Team servers as child processes, and OTLP requests for them. Benchmarks use this too, so it needs no Vitest.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
const GUARD = fileURLToPath(new URL("loopback-only.cjs", import.meta.url));

export async function createKey(db, project, role) {
  const args = [CLI, "keys", "create", "--db", db, "--project", project, "--role", role];
  return (await promisify(execFile)(process.execPath, args)).stdout.trim();
}

/** Starts `retake serve` with these arguments. `stop` resolves to its exit code, and `log` is its stderr so far. */
export async function startReplica(args, { port = 0, config, env = {}, nodeArgs = [] } = {}) {
  // A replica that is killed leaves its copies of tapes behind.
  const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
  if (config) writeFileSync(join(dir, "retake.config.json"), JSON.stringify(config));
  const child = spawn(process.execPath, [...nodeArgs, "-r", GUARD, CLI, "serve", "--port", port, ...args], {
    cwd: dir,
    env: { PATH: process.env.PATH, TMPDIR: dir, ...env },
  });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    log += text;
  });
  const exited = once(child, "close").then(([code]) => {
    rmSync(dir, { recursive: true });
    return code;
  });
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), exited.then(() => [])]);
  if (!url) throw new Error(`retake serve did not start:\n${log}`);
  return {
    url,
    pid: child.pid,
    log: () => log,
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
    request: (path, key, { headers, ...init } = {}) =>
      fetch(url + path, {
        redirect: "manual",
        ...init,
        headers: { ...(key && { Authorization: `Bearer ${key}` }), ...headers },
      }),
  };
}

const hex = (number, length) => number.toString(16).padStart(length, "0");

/** A span in OTLP's JSON. Ids are given as numbers, and a span starts at as many seconds as its id. */
export function span({ trace, id, parent, name = "span", attributes = {} }) {
  const at = (seconds) => String((1_772_000_000n + BigInt(seconds)) * 1_000_000_000n);
  const anyValue = (value) =>
    typeof value === "number"
      ? { intValue: value }
      : { stringValue: typeof value === "string" ? value : JSON.stringify(value) };
  return {
    traceId: hex(trace, 32),
    spanId: hex(id, 16),
    parentSpanId: parent === undefined ? "" : hex(parent, 16),
    name,
    startTimeUnixNano: at(id),
    endTimeUnixNano: at(id + 1),
    attributes: Object.entries(attributes).map(([key, value]) => ({ key, value: anyValue(value) })),
  };
}

export function chatSpan(place, texts) {
  const messages = texts.map((content) => ({ role: "user", parts: [{ type: "text", content }] }));
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.input.messages": messages,
    "gen_ai.usage.input_tokens": 10,
    "gen_ai.usage.output_tokens": 1,
  };
  return span({ ...place, name: "chat", attributes });
}

export function tracesBody(spans) {
  return JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans }] }] });
}

export function postSpans(replica, key, spans) {
  const headers = { "Content-Type": "application/json" };
  return replica.request("/v1/traces", key, { method: "POST", headers, body: tracesBody(spans) });
}

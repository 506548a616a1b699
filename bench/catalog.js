// `list` and a selective `search` on a warm index, with 1,000 runs and with 100,000.
// Usage: node bench/catalog.js [runs]
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const SIZES = [1000, Number(process.argv[2] ?? 100_000)];
const ROUNDS = 15;
const COMMANDS = {
  "node -e 0": ["-e", "0"],
  list: [CLI, "list"],
  "list --name --status": [CLI, "list", "--name", "agent-7", "--status", "failed"],
  "list --tag": [CLI, "list", "--tag", "prod"],
  "search, one match": [CLI, "search", "ticket", "T000777"],
};

function tapeOf(id, index) {
  const question = `Ticket T${String(index).padStart(6, "0")}: where is my order, and can I have a refund?`;
  const request = {
    model: "gpt-4o",
    messages: [{ role: "user", parts: [{ type: "text", text: question }] }],
  };
  const usage = {
    inputTokens: 900,
    outputTokens: 40,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
  };
  const header = {
    type: "header",
    format: "retake",
    version: 1,
    rules: { match: 1, clock: 1 },
    command: null,
  };
  const createdAt = new Date(Date.UTC(2026, 0) + index * 60_000).toISOString();
  const events = [
    {
      ...header,
      id,
      name: `agent-${index % 20}`,
      tags: [index % 2 ? "prod" : "dev"],
      createdAt,
      gitCommit: null,
    },
    { type: "step.start", t: 0, n: 1, kind: "model", body: { text: JSON.stringify(request) } },
    {
      type: "step.end",
      t: 800,
      n: 1,
      outcome: "ok",
      reply: { parts: [{ type: "text", text: "Looking." }], usage },
    },
    { type: "step.start", t: 801, n: 2, kind: "tool", name: "lookup", args: { order: index } },
    { type: "step.end", t: 850, n: 2, outcome: "ok", result: { status: "shipped" } },
    { type: "run.end", t: 900, status: index % 7 ? "completed" : "failed" },
  ];
  return gzipSync(events.map((event) => `${JSON.stringify(event)}\n`).join(""));
}

function timed(args, dir) {
  const started = performance.now();
  const { status, stderr } = spawnSync(process.execPath, args, { env: { RETAKE_DIR: dir } });
  if (status !== 0) throw new Error(String(stderr));
  return performance.now() - started;
}

function createStore(root, size) {
  const dir = join(root, String(size));
  mkdirSync(join(dir, "runs"), { recursive: true });
  const journal = [];
  for (let index = 0; index < size; index++) {
    const id = crypto.randomUUID().replaceAll("-", "").slice(0, 16);
    writeFileSync(join(dir, "runs", `${id}.retake`), tapeOf(id, index));
    journal.push(`${JSON.stringify({ op: "add", id, name: null })}\n`);
  }
  writeFileSync(join(dir, "journal"), journal.join(""));
  const [runs, text] = [COMMANDS.list, COMMANDS["search, one match"]].map((args) =>
    (timed(args, dir) / 1000).toFixed(1),
  );
  const megabytes = (statSync(join(dir, "catalog-3.db")).size / 1e6).toFixed(1);
  console.log(`${size} runs: indexed in ${runs} s, their text in ${text} s, ${megabytes} MB`);
  return dir;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const root = mkdtempSync(join(tmpdir(), "retake-bench-"));
try {
  const stores = SIZES.map((size) => createStore(root, size));
  const samples = Object.keys(COMMANDS).map(() => stores.map(() => []));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [command, args] of Object.values(COMMANDS).entries()) {
      for (const [store, dir] of stores.entries()) samples[command][store].push(timed(args, dir));
    }
  }
  const floor = median(samples[0].flat());
  const rows = Object.keys(COMMANDS).map((name, command) => {
    const [few, many] = samples[command].map(median);
    const figures = {
      [`ms, ${SIZES[0]}`]: few,
      [`ms, ${SIZES[1]}`]: many,
      ratio: many / few,
      "× node": few / floor,
    };
    return [
      name,
      Object.fromEntries(Object.entries(figures).map(([title, value]) => [title, Number(value.toFixed(2))])),
    ];
  });
  console.table(Object.fromEntries(rows));
} finally {
  rmSync(root, { recursive: true });
}

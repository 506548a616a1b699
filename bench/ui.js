// How soon the web app is usable on a run of 50,000 steps of 20 KB, beside one of 50. The target is twice at most.
// Usable: the step list and the last step's payload are on screen, and a key has moved to the step before.
//
//   node bench/ui.js [--steps N] [--rounds N]
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createWriteStream, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { launchBrowser } from "../test/support/browser.js";

const CLI = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const STEP_BYTES = 20_000;
const { values } = parseArgs({ options: { steps: { type: "string" }, rounds: { type: "string" } } });
const sizes = { short: 50, long: Number(values.steps ?? 50_000) };
const rounds = Number(values.rounds ?? 7);

const dir = mkdtempSync(join(tmpdir(), "retake-bench-"));
const env = { ...process.env, RETAKE_DIR: join(dir, "store") };
const browser = await launchBrowser();
try {
  for (const [id, steps] of Object.entries(sizes)) {
    const file = join(dir, `${id}.retake`);
    await pipeline(tapeLines(id, steps), createWriteStream(file));
    execFileSync(process.execPath, [CLI, "import", file], { env, stdio: "ignore" });
    rmSync(file);
  }
  await withPage((page, url) => timeUsable(page, url, "short"));
  rmSync(join(env.RETAKE_DIR, "cache"), { recursive: true, force: true });
  const first = await withPage((page, url) => timeFirstOpening(page, url, "long"));

  const samples = { short: [], long: [] };
  for (let round = 0; round < rounds; round++) {
    for (const id of Object.keys(sizes))
      samples[id].push(await withPage((page, url) => timeUsable(page, url, id)));
  }
  const median = (id, name) => samples[id].map((sample) => sample[name]).sort((a, b) => a - b)[rounds >> 1];
  const ratio = median("long", "usable") / median("short", "usable");

  console.log(
    `Medians of ${rounds} interleaved rounds in ms, each with a new server and an empty browser cache`,
  );
  const rowOf = (id) => [
    `${sizes[id]} steps`,
    { usable: median(id, "usable"), "whole outline loaded": median(id, "whole") },
  ];
  console.table(Object.fromEntries(Object.keys(sizes).map(rowOf)));
  console.log(`Ratio ${ratio.toFixed(2)}: the target of at most 2 is ${ratio <= 2 ? "met" : "MISSED"}.`);
  console.log(
    `First opening ever of the long run: a step on screen in ${first.something} ms, all read in ${first.whole} ms.`,
  );
} finally {
  await browser.close();
  rmSync(dir, { recursive: true, force: true });
}

/** Model calls and tool calls in turn. Each payload is stored whole, but is one sentence repeated, so it gzips well. */
function* tapeLines(id, steps) {
  const line = (event) => `${JSON.stringify(event)}\n`;
  const rules = { match: 1, clock: 1 };
  const createdAt = new Date().toISOString();
  yield line({
    type: "header",
    format: "retake",
    version: 1,
    rules,
    id,
    name: id,
    tags: [],
    createdAt,
    command: null,
    gitCommit: null,
  });
  for (let n = 1; n <= steps; n++) {
    const t = n * 1000;
    if (n % 2 === 0) {
      yield line({ type: "step.start", t, n, kind: "tool", name: "read", args: { page: n } });
      yield line({ type: "step.end", t: t + 200, n, outcome: "ok", result: prose(n) });
      continue;
    }
    const model = "gpt-4o-mini";
    const request = { model, messages: [{ role: "user", content: prose(n) }] };
    const choices = [
      { index: 0, finish_reason: "stop", message: { role: "assistant", content: `Read ${n}` } },
    ];
    const response = { model, choices, usage: { prompt_tokens: 5000, completion_tokens: 5 } };
    const url = "http://127.0.0.1/v1/chat/completions";
    yield line({
      type: "step.start",
      t,
      n,
      kind: "http",
      method: "POST",
      url,
      body: { text: JSON.stringify(request) },
    });
    yield line({
      type: "step.response",
      t: t + 700,
      n,
      status: 200,
      headers: [["content-type", "application/json"]],
    });
    yield line({ type: "step.receive", t: t + 700, n, text: JSON.stringify(response) });
    yield line({ type: "step.end", t: t + 700, n, outcome: "ok" });
  }
  yield line({ type: "run.end", t: (steps + 1) * 1000, status: "completed" });
}

function prose(n) {
  const sentence = `Page ${n} of the report says ${(n * 2654435761) % 1e9} and little else of note. `;
  return sentence.repeat(Math.ceil(STEP_BYTES / sentence.length));
}

async function withPage(use) {
  const server = spawn(process.execPath, [CLI, "ui", "--port", "0"], {
    env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  try {
    const [url] = await once(server.stdout.setEncoding("utf8"), "data");
    const page = await context.newPage();
    page.setDefaultTimeout(600_000);
    return await use(page, url.trim());
  } finally {
    await context.close();
    server.kill();
    await once(server, "exit");
  }
}

/** Milliseconds from the start of navigation to the first frame that has all of `selectors`, by the page's clock. */
async function timeUntil(page, ...selectors) {
  const isThere = (all) =>
    all.every((selector) => document.querySelector(selector)) && Math.round(performance.now());
  return (await page.waitForFunction(isThere, selectors)).jsonValue();
}

function runLink(url, id) {
  return url.replace("/?", `/runs/${id}?`);
}

async function timeUsable(page, url, id) {
  const steps = sizes[id];
  await page.goto(runLink(url, id), { waitUntil: "commit" });
  await timeUntil(page, '[role="treeitem"][aria-selected="true"]', `[data-step="${steps}"] > *`);
  await page.keyboard.press("k");
  const usable = await timeUntil(page, `[data-step="${steps - 1}"] .message`);
  return { usable, whole: await timeUntil(page, `input[type="range"][max="${steps}"]`) };
}

async function timeFirstOpening(page, url, id) {
  await page.goto(runLink(url, id), { waitUntil: "commit" });
  const something = await timeUntil(page, '[role="treeitem"]', "[data-step] > *");
  return { something, whole: await timeUntil(page, `[data-step="${sizes[id]}"] > *`) };
}

import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readContext } from "../../src/analysis/context.ts";
import { readRaw } from "../../src/analysis/step-detail.ts";
import { htmlPage } from "../../src/interop/html/export.ts";
import { importRuns } from "../../src/interop/import.ts";
import { Store } from "../../src/storage/store.ts";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { hasShared, SHARED } from "../support/shared.js";

const LAZY = { lazyBlobs: true };

/** Checks that the page's own reader rebuilds, from an export, every context and request that the tape holds. */
async function expectSameAsTape(tape) {
  class Script {}
  const html = [...htmlPage(tape, {})].join("");
  const scripts = new Map();
  for (const [, id, text] of html.matchAll(/<script type="application\/json" id="([^"]+)">([^<]*)</g)) {
    scripts.set(id, Object.assign(new Script(), { text }));
  }
  vi.resetModules();
  vi.stubGlobal("HTMLScriptElement", Script);
  vi.stubGlobal("document", { getElementById: (id) => scripts.get(id) });
  onTestFinished(() => vi.unstubAllGlobals());
  const { readEmbedded } = await import("../../web/src/lib/embedded.ts");

  const calls = readEmbedded("/runs/it/steps?page=0").steps.filter(({ kind }) => kind === "model");
  expect(calls.length).toBeGreaterThan(1);
  for (const { n } of calls) {
    const { messages, tools } = readContext(tape, n, LAZY);
    expect(readEmbedded(`/runs/it/steps/${n}?whole=true`).context, `step ${n}`).toMatchObject({
      messages,
      tools,
    });
    expect(readEmbedded(`/runs/it/steps/${n}/raw`), `step ${n}`).toEqual(readRaw(tape, n, LAZY));
  }
  tape.close();
  return scripts;
}

test("an export keeps each message once, and gives back every request of a sliding window and of a patched fork", async () => {
  const model = await serveModel(({ messages }) => `Noted ${messages.length}`);
  const project = createProject({
    "agent.js": `
      const history = [];
      for (let turn = 1; turn <= 24; turn++) {
        history.push({ role: "user", content: "Marker " + turn + ". " + ("Fact " + turn + " is long. ").repeat(60) });
        const messages = [{ role: "system", content: "It is turn " + turn }, ...history.slice(-21)];
        const body = JSON.stringify({ model: "gpt-4o-mini", messages });
        const headers = { "content-type": "application/json" };
        const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body });
        history.push((await response.json()).choices[0].message);
      }`,
  });
  await project.retake(["record", "--", process.execPath, "agent.js"], { env: model.env });
  await project.retake(["fork", "last", "--at", "20", "--system", "Be brief"], { env: model.env });
  const store = new Store({ dir: project.store });
  expect(store.ids()).toHaveLength(2);
  for (const id of store.ids()) {
    const scripts = await expectSameAsTape(store.open(id));
    const stepsHoldingIt = [...scripts].filter(
      ([name, { text }]) => name.startsWith("step-") && text.includes("Marker 5."),
    );
    expect(
      stepsHoldingIt.length,
      "where it is added and where it is dropped, of 11 calls that saw it",
    ).toBeLessThan(4);
  }
});

test
  .skipIf(!hasShared)
  .each([
    "trajectories/claude-code/with-subagent.jsonl",
    "trajectories/atif/terminus_2_hello-world-context-summarization-linear-history.trajectory.json",
    "trajectories/swe-agent/marshmallow-1867-function-calling.traj",
    "otlp/native/smol_deep_research_agent.json",
  ])("an export of %s gives back every context", async (file) => {
  const store = new Store({ dir: createProject().store });
  const { runs } = await importRuns(store, { path: join(SHARED, "corpus", file) });
  await expectSameAsTape(store.open(runs[0].header.id));
});

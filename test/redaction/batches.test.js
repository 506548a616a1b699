import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { decodeTraces } from "../../src/interop/otlp/intake.ts";
import { byRun } from "../../src/interop/otlp/span-log.ts";
import { folderProject } from "../../src/services/project/folder-project.ts";
import { ingestSpans } from "../../src/services/project/ingest.ts";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { readSpanLogs } from "../../src/storage/sql/segments.ts";
import { SqlSpanLogs } from "../../src/storage/sql/span-logs.ts";
import { Store } from "../../src/storage/store.ts";
import { chat, request, span, toolRun } from "../interop/otlp/support.js";
import { storedText } from "../support/runs.js";
import { scratchFolder } from "../support/scratch.js";

const TOKEN = "q8Zr2mVx7LpT0aKw3Nc";
const batch = (id, attributes) =>
  decodeTraces(Buffer.from(JSON.stringify(request([span({ id, attributes })]))), "json").spans;
const asking = (content) => ({
  "gen_ai.input.messages": [{ role: "user", parts: [{ type: "text", content }] }],
});
const BATCHES = [
  batch(1, chat(10, asking(`first ${TOKEN}`))),
  batch(2, toolRun("read", { "gen_ai.tool.call.result": `API_KEY=${TOKEN}` })),
  batch(3, chat(10, asking(`Once more ${TOKEN}`))),
];

function expectRemoved(stored) {
  expect(stored).not.toContain(TOKEN);
  expect(stored).toContain("first <redacted:api_key>");
  expect(stored).toContain("Once more");
}

test("a credential that one batch shows is removed from the batches before and after it, in a folder", async () => {
  const dir = scratchFolder()("store");
  const project = folderProject(new Store({ dir }));
  onTestFinished(() => project.close());
  for (const spans of BATCHES) await project.ingest(spans);
  expectRemoved(storedText({ store: dir }));
});

test("a credential that one batch shows is removed from the batches before and after it, in a database", async () => {
  const database = await openTeamDatabase(`sqlite:${scratchFolder()("team.db")}`);
  onTestFinished(() => database.close());
  const logs = new SqlSpanLogs(database, "shop");
  for (const spans of BATCHES) await ingestSpans(logs, spans, {});
  const [id] = byRun(BATCHES[0]).keys();
  expectRemoved(String(gunzipSync((await readSpanLogs(database, "shop", [id])).get(id).sealed)));
});

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { decodeTraces } from "../../../src/interop/otlp/intake.ts";
import { inspectRun } from "../../../src/services/inspect.ts";
import { folderProject } from "../../../src/services/project/folder-project.ts";
import { Store } from "../../../src/storage/store.ts";
import { compressMember } from "../../../src/tape/members.ts";
import { createImporter, fromLines, storedText, toLines } from "../support.js";
import { agent, chat, request, span, toolRun } from "./support.js";

const asking = (content) => ({
  "gen_ai.input.messages": [{ role: "user", parts: [{ type: "text", content }] }],
});
const ROOT = { id: 1, at: [0, 100], attributes: agent("shop") };
const FIRST = { id: 2, parent: 1, attributes: chat(10, asking("Hello")) };
const TOOL = { id: 3, parent: 1, attributes: toolRun("lookup", { "gen_ai.tool.call.result": "3" }) };
const SECOND = { id: 4, parent: 1, attributes: chat(20, asking("Again")) };

const fileOf = (...spans) => JSON.stringify(request(spans.map(span)));

function createJoiner() {
  const importer = createImporter();
  const dir = importer.project.store;
  async function add(...spans) {
    const [{ header, change }] = (await importer.importBytes(fileOf(...spans))).runs;
    const { totals, turns } = await inspectRun(header.id, { dir });
    return { id: header.id, change, totals, turns, tape: storedText(importer.project, header.id) };
  }
  return { add, store: new Store({ dir }), warnings: importer.warnings };
}

test("a trace in several files is the run that one file gives, in any order", async () => {
  const whole = await createJoiner().add(ROOT, FIRST, TOOL, SECOND);
  const { add, warnings } = createJoiner();
  await add(ROOT, SECOND);
  await add(TOOL);
  expect(await add(FIRST, TOOL)).toMatchObject({ change: "replaced", tape: whole.tape });
  expect(await add(SECOND)).toMatchObject({ change: "unchanged", tape: whole.tape });
  expect(warnings).toEqual([]);
});

test("a file with every span replaces the earlier spans", async () => {
  const { add } = createJoiner();
  await add(ROOT, FIRST);
  const { totals } = await add(ROOT, { ...FIRST, attributes: chat(7) });
  expect(totals).toMatchObject({ modelCalls: 1, inputTokens: 7 });
});

test("spans from files and over HTTP join", async () => {
  const { add, store } = createJoiner();
  await add(FIRST);
  await folderProject(store).ingest(decodeTraces(Buffer.from(fileOf(TOOL)), "json").spans);
  expect((await add(SECOND)).totals).toMatchObject({ modelCalls: 2, toolCalls: 1, inputTokens: 30 });
});

test("a file whose spans already came over HTTP changes nothing", async () => {
  const image = {
    ...FIRST,
    attributes: chat(10, asking(`data:image/png;base64,${"QUJDabcd".repeat(1000)}`)),
  };
  const { add, store } = createJoiner();
  for (const each of [SECOND, image, TOOL]) {
    await folderProject(store).ingest(decodeTraces(Buffer.from(fileOf(each)), "json").spans);
  }
  expect((await add(image)).change).toBe("unchanged");
  expect((await add(image, TOOL, SECOND)).change).toBe("unchanged");
});

test("a span log of format 1 is extended", async () => {
  const whole = await createJoiner().add(FIRST, SECOND);
  const { add, store } = createJoiner();
  const path = store.spanLogPath((await add(FIRST)).id);
  const [header, ...events] = fromLines(gunzipSync(readFileSync(path)).toString());
  writeFileSync(path, compressMember(Buffer.from(toLines([{ ...header, version: 1 }, ...events]))));
  expect((await add(SECOND)).tape).toBe(whole.tape);
});

test("where the earlier spans were not kept, a warning says which spans the run has", async () => {
  const { add, store, warnings } = createJoiner();
  const { id } = await add(FIRST, TOOL);
  rmSync(store.spanLogPath(id));
  expect((await add(SECOND)).change).toBe("kept");
  expect(existsSync(store.spanLogPath(id))).toBe(false);
  expect((await add(TOOL, SECOND)).change).toBe("replaced");
  expect(warnings).toEqual([
    expect.stringContaining("was kept"),
    expect.stringContaining("could not be joined"),
  ]);
});

test("an embedding call is a step but no turn", async () => {
  const embedding = { id: 5, attributes: chat(3, { "gen_ai.operation.name": "embeddings" }) };
  const { totals, turns } = await createJoiner().add(FIRST, embedding);
  expect(totals.modelCalls).toBe(2);
  expect(turns.map(({ step }) => step)).toEqual([1]);
});

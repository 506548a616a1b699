import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readContext } from "../../src/analysis/context.ts";
import { summarize } from "../../src/analysis/outline.ts";
import { scanSteps } from "../../src/analysis/scanner.ts";
import { importRuns } from "../../src/interop/import.ts";
import { decodeTraces } from "../../src/interop/otlp/intake.ts";
import { folderProject } from "../../src/services/project/folder-project.ts";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import { hasShared, sharedFiles } from "../support/shared.js";
import { chatSpan, tracesBody } from "../support/team.js";

const newStore = () => new Store({ dir: createProject().store });

function contentsOf(store) {
  return store
    .ids()
    .sort()
    .map((id) => {
      const tape = store.open(id);
      try {
        const steps = Array.from(scanSteps(tape), ({ view }) => ({
          ...view,
          context: readContext(tape, view.n, {}),
        }));
        return { summary: summarize(tape), steps };
      } finally {
        tape.close();
      }
    });
}

/** However its spans are ordered and parted into requests, a trace gives the run that importing it does. */
async function expectSameAsImport(data, encoding) {
  const imported = newStore();
  await importRuns(imported, { name: "trace", data });
  const { spans } = decodeTraces(data, encoding);
  for (const requests of [[spans], spans.toReversed().map((span) => [span]), [spans.slice(0, 2), spans]]) {
    const store = newStore();
    const project = folderProject(store);
    await Promise.all(requests.map((request) => project.ingest(request)));
    expect(contentsOf(store)).toEqual(contentsOf(imported));
  }
}

test("a growing history with an image and marker-like text", async () => {
  const image = `data:image/png;base64,${"QUJDabc0".repeat(1000)}`;
  const history = [image, "<blob:ab> <secret:KEY> 😀", "a third turn ".repeat(20), "a fourth"];
  const spans = history.map((_, turn) => chatSpan({ trace: 1, id: turn + 1 }, history.slice(0, turn + 1)));
  await expectSameAsImport(Buffer.from(tracesBody([...spans, chatSpan({ trace: 2, id: 1 }, [])])), "json");
});

test.skipIf(!hasShared)("real traces", async () => {
  const requests = sharedFiles("corpus/otlp").filter((path) => /reencoded.*\.pb$/.test(path));
  expect(requests.length).toBeGreaterThan(5);
  for (const path of requests) await expectSameAsImport(readFileSync(path), "protobuf");
});

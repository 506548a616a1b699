import { expect, test } from "vitest";
import { temporaryStore, writeRun } from "../analysis/tapes.js";
import { exportedText } from "./support.js";

test.each([
  ["atif", /"is_inferred": ?true/g],
  ["csv", /,true\r\n/g],
  ["otlp", /retake\.step\.inferred/g],
])("an export as %s marks an inferred step, and no other", async (format, mark) => {
  const store = temporaryStore();
  const id = writeRun(store, (run) => {
    run.tool("captured", {}, "ok");
    run.tool("seen", {}, "ok", { inferred: { askedBy: 1, ranMs: 0 } });
  });
  expect((await exportedText({ store: store.dir }, id, format)).match(mark)).toHaveLength(1);
});

import { expect, test } from "vitest";
import { readOutline } from "../../src/analysis/outline.ts";
import { tapeOf } from "./tapes.js";

test.each([
  [["<reminder>Be brief</reminder>", "Fix the build"], "Fix the build"],
  [["<task>Fix the build</task>"], "<task>Fix the build</task>"],
])("a row previews the prompt %j by the user's own words", (texts, input) => {
  const content = texts.map((text) => ({ type: "text", text }));
  const tape = tapeOf((run) =>
    run.model({ model: "gpt-4o", messages: [{ role: "user", content }] }, { text: "Done" }),
  );
  expect(readOutline(tape).rows).toMatchObject([{ input }]);
});

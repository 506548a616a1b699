import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject, ROOT } from "../../support/project.js";

const examples = ["hooks.md", "decisions.md", "events.md", "agent-loop.md"].flatMap((page) => {
  const blocks = [...readFileSync(join(ROOT, "docs", page), "utf8").matchAll(/```js\n(.*?)```/gs)];
  return blocks.map(([, code], index) => [page, index + 1, code]);
});

test.each(examples)("%s: example %i prints what it says", async (_page, _number, code) => {
  const { env } = await serveModel(() => "Three.");
  const { stdout, stderr } = await createProject({ "example.js": code }).node(["example.js"], { env });
  const stated = [...code.matchAll(/console\.log.* \/\/ (.*)/g)].map(([, line]) => `${line}\n`);
  expect({ stdout, stderr }).toEqual({ stdout: stated.join("") || "Three.", stderr: "" });
});

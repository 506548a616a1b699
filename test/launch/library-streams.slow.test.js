import { expect, test } from "vitest";
import { record, replay, step } from "../../dist/index.js";
import { createProject } from "../support/project.js";

test("a returned stream that leaves out its last step diverges", async () => {
  const store = { dir: createProject().store };
  async function* answers(names) {
    for (const name of names) yield Buffer.from(await step(name, async () => name));
  }
  const work = (names) => () => new Response(ReadableStream.from(answers(names)));
  const { runId, value } = await record(store, work(["a", "b"]));
  await value.text();
  await expect(replay(runId, work(["a"]), store)).rejects.toMatchObject({ divergence: { step: 2 } });
});

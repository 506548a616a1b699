import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";

const config = { redact: { email: { pattern: String.raw`[\w.+-]+@[\w-]+(\.[\w-]+)+`, pseudonym: true } } };
const program = `
  import { step, tool } from "retake";
  const mail = tool("mail", async (to) => console.error("effect: " + to));
  const customers = await step("customers", () => ["Ann.Lee@acme.com", "bo@acme.com"]);
  const to = customers[process.env.CUSTOMER ?? 0].toLowerCase();
  if (!/^[a-z.]+@[a-z]+\\.com$/.test(to)) throw new Error("Not an address");
  const messages = [{ role: "user", content: "As help@acme.com, greet " + to }];
  const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages }),
  });
  console.log((await response.json()).choices[0].message.content);
  await mail(to);
`;
const checkout = () => createProject({ "agent.js": program, "retake.config.json": JSON.stringify(config) });

test("a run with pseudonyms replays without the key, and no fork acts on a stand-in", async () => {
  const model = await serveModel(({ raw }) => `Done: ${raw.messages[0].content}`);
  const [first, second] = [checkout(), checkout()];
  const { env } = model;
  expect(await first.retake(["record", "--", "node", "agent.js"], { env })).toEqual(
    expect.objectContaining({ code: 0 }),
  );
  const tape = second.path("run.retake");
  await first.retake(["export", "last", "--format", "tape", "-o", tape]);
  const shown = (await first.retake(["show", "last", "--json"])).stdout;
  expect(shown).not.toMatch(/acme/i);
  expect(new Set(shown.match(/[a-z]{14}@example\.com/g)).size).toBe(3);
  expect(shown).not.toContain(readFileSync(`${first.store}/pseudonym.key`, "utf8").trim());
  expect(await first.json(["search", "ann.lee@acme.com"])).not.toEqual([]);
  expect(await first.json(["search", "cy@acme.com"])).toEqual([]);

  const replay = (more) =>
    second.retake(["replay", tape, "--", "node", "agent.js"], { env: { ...env, ...more } });
  expect(await replay()).toMatchObject({ code: 0 });
  expect(await replay({ CUSTOMER: "1" })).toMatchObject({ code: 3 });

  first.takeEffects();
  const [{ id }] = await first.json(["list"]);
  const fork = (more) => first.retake(["fork", id, "--at", "2"], { env: { ...env, ...more } });
  expect(await fork()).toMatchObject({ code: 4, stderr: expect.stringContaining("stand-in") });
  expect(model.requests.at(-1).raw.messages[0].content).toMatch(/help@acme\.com, greet \w+@example\.com/);
  expect(first.takeEffects()).toEqual([]);
  expect(await fork({ RETAKE_REAL_VALUES: "ann.lee@acme.com" })).toMatchObject({ code: 0 });
  expect(first.takeEffects()).toEqual(["ann.lee@acme.com"]);
});

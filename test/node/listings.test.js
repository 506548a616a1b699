import fs from "node:fs";
import { expect, test } from "vitest";
import { record } from "../../src/index.ts";
import { scratchFolder } from "../support/scratch.js";

test("folders that are listed at once come back in the order in which they were asked for", async () => {
  const dir = scratchFolder()(".");
  fs.mkdirSync(`${dir}/large`);
  for (let index = 0; index < 500; index++) fs.writeFileSync(`${dir}/large/${index}`, "");
  const order = [];
  const withCallback = (name) =>
    new Promise((resolve) => fs.readdir(`${dir}/${name}`, () => resolve(order.push(name))));
  const withPromise = (name) => fs.promises.readdir(`${dir}/${name}`).catch(({ code }) => order.push(code));

  await record({ dir: `${dir}/store` }, async () => {
    await Promise.all([withCallback("large"), withPromise("missing"), withCallback("gone")]);
  });
  expect(order).toEqual(["large", "ENOENT", "gone"]);
});

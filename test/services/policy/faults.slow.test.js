// Policies that hang, exit or crash.
import { expect, test } from "vitest";
import { flipsOf, plainTape, projectWith } from "./support.js";

test("a hook that never answers gives an error verdict", async () => {
  const policy =
    'export default [{ before: ({ args }) => (args.key === "c" ? new Promise(() => {}) : undefined) }];';
  expect(await flipsOf(projectWith(await plainTape()), policy)).toEqual(["5 continue→error"]);
});

test("a timer that the policy leaves running does not keep the command from ending", async () => {
  const policy = "setInterval(() => {}, 1000); export default [];";
  expect(await flipsOf(projectWith(await plainTape()), policy)).toEqual([]);
});

test.each([
  ["exits", "process.exit(7)", "policy.js exited with 7"],
  ["crashes", 'new Promise(() => setTimeout(() => { throw new Error("Boom"); }))', "policy.js crashed: Boom"],
])("a run in which the policy %s is listed as a problem", async (_, body, message) => {
  const project = projectWith(await plainTape());
  project.write("policy.js", `export default [{ before: () => ${body} }];`);
  const { code, stdout } = await project.retake(["policy", "policy.js", "--json"]);
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 2, runs: 0, problems: [{ message }] });
});

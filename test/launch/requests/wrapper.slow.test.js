import { expect, test } from "vitest";
import { CLI } from "../../support/project.js";
import { chatApp } from "./support.js";

const WRAPPER = `
import { fork } from "node:child_process";
const child = fork("server.js", ["http"]);
process.on("SIGTERM", () => child.kill());
`;

test.each([
  ["retake record", [CLI, "record", "--", "node", "dev.js"]],
  ["the preload", ["--import", "retake/register", "dev.js"]],
])("under %s, the start-up of a server's wrapper holds none of the server's data files", async (_, args) => {
  const { project, start, tapes, requests } = await chatApp();
  project.write("dev.js", WRAPPER);
  const app = await start(args);
  await app.say("a", "say apple");
  project.write("customers.db", "Ann lives in Leeds");
  await app.stop();
  expect(requests()).toHaveLength(1);
  expect(tapes().filter(({ text }) => text.includes("customers.db"))).toEqual([]);
});

test("a replay ends soon after its server crashes under a watcher that lives on", async () => {
  const { project, start, requests, retake } = await chatApp();
  const watcher = "if (process.env.WATCH) setInterval(() => {}, 1000);";
  project.write("dev.js", WRAPPER + watcher);
  const app = await start([CLI, "record", "--", "node", "dev.js"]);
  await app.say("a", "say apple");
  await app.stop();
  const replay = () => retake(["replay", requests()[0].id], { WATCH: "1" });
  project.write("prompt.txt", "Help nobody.");
  expect((await replay()).stderr).toContain("--at divergence --live model`");

  project.write("server.js", 'throw new Error("No DATABASE_URL");');
  expect(await replay()).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/exited with 1 before it had been sent the request.*lacks a variable/s),
  });
});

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

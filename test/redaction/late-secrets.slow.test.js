import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, storedText } from "../support/runs.js";
import { serve } from "../support/server.js";

const TOKEN = "q8Zr2mVx7LpT0aKw3Nc";
const FROM_VAULT = `await step("vault", async () => process.env.VAULT)`;
const env = { VAULT: TOKEN };

async function projectWith(files) {
  const server = await serve(() => ({}));
  const start = `import { record, replay, step, tool } from "retake";
    const url = "${server.url}/";
    const use = (token, path = "") => fetch(url + path, { headers: { authorization: "Bearer " + token } });`;
  const project = createProject(
    Object.fromEntries(Object.entries(files).map(([name, code]) => [name, start + code])),
  );
  return { project, server };
}

test("a credential is removed from the tape of a program that was killed", async () => {
  const { project } = await projectWith({
    "agent.js": `await use(${FROM_VAULT}); process.kill(process.pid, "SIGKILL");`,
  });
  await project.retake(["record", "--", process.execPath, "agent.js"], { env });
  expect(storedText(project)).toContain('"result":"<secret:authorization>"');
  expect(storedText(project)).not.toContain(TOKEN);
});

test("a credential is removed from earlier in the very result that gives it away", async () => {
  const { project } = await projectWith({
    "agent.js": `await step("vault", async () => ({
      note: process.env.VAULT, api_key: process.env.VAULT, rows: Array.from({ length: 2000 }, (_, n) => "row number " + n),
    }));`,
  });
  await record(project, { env });
  expect(storedText(project)).toContain('"note":"<secret:api_key>"');
});

test("a credential that a worker proves is removed from its parent's tape, and the run replays", async () => {
  const { project } = await projectWith({
    "agent.js": `import { Worker } from "node:worker_threads"; new Worker("./worker.js", { workerData: ${FROM_VAULT} });`,
    "worker.js": `import { workerData } from "node:worker_threads"; await use(workerData);`,
  });
  const recorded = await record(project, { env });
  expect(storedText(project)).not.toContain(TOKEN);
  await expectIdenticalReplay(project, recorded);
});

test("a function that has a credential in an address before it proves it still replays", async () => {
  const { project } = await projectWith({
    "app.js": `
      async function work() {
        await use("none", "bot/" + process.env.VAULT + "/me");
        await use(process.env.VAULT);
        return process.env.VAULT;
      }
      const { runId } = await record({}, work);
      await replay(runId, work);`,
  });
  const ran = await project.node(["app.js"], { env });
  expect(ran.code, ran.stderr).toBe(0);
  expect(storedText(project)).not.toContain(TOKEN);
});

test("a fork never sends one credential in place of another", async () => {
  const { project, server } = await projectWith({
    "agent.js": `
      const token = await step("login", async () => { await use(process.env.VAULT); return process.env.VAULT; });
      await use("another-hosts-key-1", "model");
      await use(token, "orders");`,
  });
  await record(project, { env });
  const forked = await project.retake(["fork", "last", "--at", "4"]);
  expect(forked).toMatchObject({ code: 4, stderr: expect.stringContaining("<secret:authorization>") });
  expect(server.requests).toHaveLength(3);
});

test("a fork finds the passwords that a tool and a command read in today's files", async () => {
  const { project, server } = await projectWith({
    "agent.js": `import { execFileSync } from "node:child_process"; import { readFileSync } from "node:fs";
      const read = await tool("read", async (path) => readFileSync(path, "utf8"))("login.js");
      const found = String(execFileSync("grep", ["-rn", "apiKey", "--include=db.js", "."]));
      await fetch(url, { method: "POST", body: JSON.stringify({ read, found }) });`,
    "login.js": `\nlogin({\n\tpassword: "hunter2",\n});\nlogin({\n\tpassword: "wrong-one",\n});\n`,
    "db.js": `\nconst apiKey = "${TOKEN}";\n`,
  });
  await record(project);
  const forked = await project.retake(["fork", "last", "--at", "3"]);
  expect(forked.code, forked.stderr).toBe(0);
  expect(server.requests[1].body).toEqual(server.requests[0].body);
  expect(storedText(project)).not.toMatch(new RegExp(`hunter2|wrong-one|${TOKEN}`));
});

test("a fork finds the keys that a tool read in today's files", async () => {
  const [one, other] = ["a", "b"].map((letter) => `ghp_${`${letter}B3dE6gH9`.repeat(4)}`);
  const { project, server } = await projectWith({
    "agent.js": `import { readFileSync } from "node:fs";
      const read = await tool("read", async (path) => readFileSync(path, "utf8"))("auth.test.js");
      await fetch(url, { method: "POST", body: JSON.stringify({ read }) });`,
    "auth.test.js": `\ncheck("${one}");\ncheck("${other}");\nlogin("${other}", { password: "hunter2" });\n`,
  });
  await record(project);
  const forked = await project.retake(["fork", "last", "--at", "2"]);
  expect(forked.code, forked.stderr).toBe(0);
  expect(server.requests[1].body).toEqual(server.requests[0].body);
  expect(storedText(project)).not.toContain("ghp_");
});

test("a saved command has no credential: a replay does without it, and a fork asks for it", async () => {
  const { project } = await projectWith({ "agent.js": `await use(process.argv[3]); console.log("done");` });
  const command = [process.execPath, "agent.js", "--api-key", TOKEN];
  const recorded = await project.retake(["record", "--", ...command]);
  expect(storedText(project)).not.toContain(TOKEN);
  await expectIdenticalReplay(project, recorded);
  const refused = await project.retake(["fork", "last", "--at", "1"]);
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining("-- CMD") });
  expect((await project.retake(["fork", "last", "--at", "1", "--", ...command])).code).toBe(0);
});

test("a client can read the expiry of a JWT variable that the replay lacks", async () => {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const { project } = await projectWith({
    "agent.js": `console.log(JSON.parse(Buffer.from(process.env.APP_TOKEN.split(".")[1], "base64url")).exp);
      await use(process.env.APP_TOKEN);`,
  });
  const recorded = await record(project, {
    env: { APP_TOKEN: `${part({ alg: "none" })}.${part({ exp: 9 })}.${TOKEN}` },
  });
  expect(storedText(project)).not.toContain(TOKEN);
  await expectIdenticalReplay(project, recorded);
});

test("a credential is removed from a file that the program wrote before proving it, and the run replays", async () => {
  const { project } = await projectWith({
    "agent.js": `import { writeFileSync } from "node:fs";
      const token = ${FROM_VAULT};
      writeFileSync("session.txt", "using " + token);
      await step("pause", async () => {});
      await use(token);`,
  });
  const recorded = await record(project, { env });
  expect(storedText(project)).toContain("using <secret:authorization>");
  expect(storedText(project)).not.toContain(TOKEN);
  await expectIdenticalReplay(project, recorded);
});

import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";
import { kindsOf } from "../launched.js";

const PRELUDE = `import { execSync, spawn } from "node:child_process";
const start = (line) => spawn("sh", ["-c", line], { stdio: "ignore" });
const waitFor = (file) => execSync(\`until test -s \${file}; do sleep 0.05; done\`, { timeout: 15000 });`;

async function record(code, { files = {}, env = {}, command = ["node", "main.js"] } = {}) {
  const project = createProject({ "main.js": PRELUDE + code, "tmp/.keep": "", ...files });
  project.copyProgram("curl-agent.sh", "agent");
  const model = await serveModel(() => "Hi");
  const server = await serve(() => "served");
  const all = { ...model.env, URL: server.url, TMPDIR: project.path("tmp"), ...env };
  const retake = (...args) => project.retake(args, { env: all });
  const recorded = await retake("record", "--name", "run", "--", ...command);
  expect(recorded.code, recorded.stderr).toBe(0);
  const temporary = () => readdirSync(project.path("tmp")).filter((name) => name.startsWith("retake-"));
  return { project, model, server, retake, recorded, temporary };
}

test("a synchronous command can wait for a Python child, which sees its own environment", async () => {
  const job = `import os, time
print(time.time())
with open("seen", "w") as file:
    file.write(str([name for name in os.environ if "RETAKE" in name and "PYTHON" in name or "PROXY" in name]))`;
  const { project, retake, temporary } = await record(
    'start("python3 job.py && cp seen done"); waitFor("done");',
    { files: { "job.py": job } },
  );
  expect(readFileSync(project.path("done"), "utf8")).toBe("[]");
  expect(temporary()).toEqual([]);
  expect((await retake("replay", "run")).code).toBe(0);
});

test("while Node is blocked, a child's other requests pass, and its model calls wait to be recorded", async () => {
  const { project, model, server, retake } = await record(
    'start("curl -s $URL/page > page; ./agent"); waitFor("page"); execSync("sleep 0.5");',
  );
  expect([server.requests.length, model.requests.length]).toEqual([1, 2]);
  expect((await kindsOf(project, "run")).filter((kind) => kind === "model")).toHaveLength(2);
  expect((await retake("show", "run", "--json")).stdout).toContain(new URL(server.url).host);
});

const LATER =
  "until test -e go; do sleep 0.05; done; test -s $SSL_CERT_FILE && curl -s http://example.test/late";

test.each([
  ["Node", `start(${JSON.stringify(LATER)}).unref();`, undefined],
  ["a synchronous command", `execSync(${JSON.stringify(`(${LATER}) >/dev/null 2>&1 &`)});`, undefined],
  ["the supervisor", "", ["sh", "-c", `(${LATER}) >/dev/null 2>&1 &`]],
])("a process that %s leaves behind keeps its roots and the user's proxy", async (_what, code, command) => {
  const own = await serve(() => "served");
  const { project, temporary } = await record(code, { command, env: { http_proxy: own.url } });
  project.write("go", "");
  await expect
    .poll(() => own.requests.map(({ url }) => url), { timeout: 10_000 })
    .toEqual(["http://example.test/late"]);
  await expect.poll(temporary, { timeout: 10_000 }).toEqual([]);
});

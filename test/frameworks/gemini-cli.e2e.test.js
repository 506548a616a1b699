import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record } from "../support/runs.js";
import { scratchFolder } from "../support/scratch.js";

/** The published command is too large for this suite, so this has only the parts of its scheduler that are patched. */
const CHUNK = `
function executeToolWithHooks(invocation) { return invocation.execute({}); }
var ToolExecutor = class {
  async execute({ call }) {
    const { request } = call, toolName = request.name;
    const { tool, invocation } = call;
    const result = executeToolWithHooks(invocation, toolName, request.originalRequestName, true);
    return { request, result: await result };
  }
};
var Scheduler = class {
  constructor() { this.executor = new ToolExecutor(); }
  async schedule(request, signal) {
    if (request.name !== "shell") return [{ request, result: { llmContent: "No such tool" } }];
    const execute = async () => console.error("effect: shell") ?? { llmContent: "pid " + process.pid };
    return [await this.executor.execute({ call: { request, invocation: { params: request.args, execute } } })];
  }
};
export async function main() {
  const log = process.env.SESSIONS + "/" + crypto.randomUUID() + ".jsonl";
  process.getBuiltinModule("fs").writeFileSync(log, "started", { flag: "wx" });
  const contents = [{ role: "user", parts: [{ text: Date.now() + " " + crypto.randomUUID() }] }];
  for (;;) {
    const url = process.env.GOOGLE_GEMINI_BASE_URL + "/v1beta/models/gemini-2.5-pro:generateContent";
    const headers = { "content-type": "application/json" };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify({ contents }) });
    const { content } = (await response.json()).candidates[0];
    const call = content.parts[0].functionCall;
    if (!call) return console.log(content.parts[0].text);
    const [{ result }] = await new Scheduler().schedule(call);
    const functionResponse = { name: call.name, response: { output: result.llmContent } };
    contents.push(content, { role: "user", parts: [{ functionResponse }] });
  }
}`;

test("Gemini CLI replays with no sandbox: its tools are served, and so are the values that it makes up", async () => {
  const project = createProject();
  const cli = "tools/node_modules/@google/gemini-cli";
  project.write(`${cli}/package.json`, '{ "name": "@google/gemini-cli", "type": "module" }');
  project.write(`${cli}/bundle/gemini.js`, 'import { main } from "./chunk-A.js"; setImmediate(main);');
  project.write(`${cli}/bundle/chunk-A.js`, CHUNK);
  const calls = ["unknown", "shell"].map((name) => ({ toolCalls: [{ name, args: {} }] }));
  const model = await serveModel(({ turn }) => calls[turn] ?? "Done");
  // The session's log has a served name, and lies outside the working folder.
  const env = { ...model.env, SESSIONS: scratchFolder()(".") };
  const recorded = await record(project, { env }, `${cli}/bundle/gemini.js`);
  expect(project.takeEffects()).toEqual(["shell"]);

  await expectIdenticalReplay(project, recorded, { env: { ...env, RETAKE_SANDBOX: "off" } });
  expect(project.takeEffects()).toEqual([]);
});

// A small coding agent with a fixed plan. $PLAN lists its calls as JSON, and it prints what it sees after each.
import { exec, execSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { tool } from "retake";

function logged(name, run) {
  return tool(name, async (...args) => {
    fs.writeSync(2, `effect: ${name}\n`);
    return run(...args);
  });
}

const calls = {
  write: logged("write", (path, text) => fs.promises.writeFile(path, process.env.TEXT ?? text)),
  shell: logged("shell", async (line) => (await promisify(exec)(line)).stdout),
  calls: logged("calls", (...list) => {
    for (const [name, ...args] of list) ({ ...fs, execSync })[name](...args);
  }),
  writeCwd: logged("writeCwd", (path) => fs.writeFileSync(path, process.cwd())),
  worker: logged("worker", (code) => once(new Worker(code, { eval: true }), "exit")),
  ownFetch: async (url) => {
    const response = await fetch(url, { headers: { folder: process.cwd() } });
    return `${Number(response.headers.get("content-length")) - (await response.text()).length} bytes short`;
  },
  append: logged("append", (path, source) => fs.appendFileSync(path, fs.readFileSync(source))),
  parallel: (...plan) => Promise.all(plan.map(perform)),
  nested: logged("nested", async (...plan) => {
    for (const call of plan) await perform(call);
  }),
  ownWrite: (path, text) => fs.writeFileSync(path, process.env.TEXT ?? text),
  ownAppend: (path, text) => fs.appendFileSync(path, process.env.TEXT ?? text),
  ownRead: (path) => (fs.existsSync(path) ? fs.readFileSync(path, "utf8") : "(missing)"),
};

function perform([name, ...args]) {
  return calls[name](...args);
}

for (const call of JSON.parse(process.env.PLAN)) {
  const result = await perform(call);
  if (typeof result === "string" && result !== "") console.log(result.trimEnd());
}

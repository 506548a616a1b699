import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { onTestFinished } from "vitest";
import { createProject } from "../../support/project.js";

/** A program of two steps. The second runs the shell line in LINE, so that a fork at step 2 runs that live. */
export const AGENT = `
  import { execSync } from "node:child_process";
  import { tool } from "retake";
  await tool("first", async () => 1)();
  await tool("second", async () => void execSync(process.env.LINE ?? ":", { stdio: "inherit" }))();`;

/** A project with one recorded run of `agent.js`. */
export async function recordedProject(files, options) {
  const project = createProject({ "agent.js": AGENT, ...files });
  await project.retake(["record", "--name", "run", "--", process.execPath, "agent.js"], options);
  async function reported(args, env) {
    const result = await project.retake([args[0], "run", "--report", "report.json", ...args.slice(1)], {
      env,
    });
    return { ...result, report: JSON.parse(readFileSync(project.path("report.json"), "utf8")) };
  }
  return {
    project,
    reported,
    /** Replays with a shell line beside the program. */
    replayBeside: (line, env) =>
      reported(["replay", "--ignore-stdout", "--", "sh", "-c", `node agent.js; ${line}`], env),
    /** Forks, with a shell line as the live tool. */
    forkInto: (LINE, env) => reported(["fork", "--at", "2"], { LINE, ...env }),
  };
}

/** An HTTP server for one test, on a loopback port or at the path of a Unix socket. */
export async function serveHits(path) {
  const hits = [];
  const server = http.createServer(({ url }, response) => {
    hits.push(url);
    response.end("reached\n");
  });
  await once(path ? server.listen(path) : server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { hits, url: path ? undefined : `http://127.0.0.1:${server.address().port}` };
}

/** `node get.cjs URL_OR_SOCKET` prints the answer or the error's code. It runs with no first wall. */
export const GET = {
  "get.cjs": `
    const [to] = process.argv.slice(2);
    require("node:http")
      .get(to.startsWith("http") ? to : { socketPath: to }, (answer) => answer.pipe(process.stdout))
      .on("error", ({ code }) => console.log(code));`,
};
export const get = (to) => `env -u NODE_OPTIONS node get.cjs ${to}`;

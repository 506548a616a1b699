import { expect, onTestFinished } from "vitest";
import { createProject } from "../../support/project.js";
import { serveEdges } from "./edge-server.js";

/** Records scenarios of test/programs/http/edges.js, and checks that they print the same bare and on replay. */
export async function recordEdges(names) {
  const project = createProject();
  project.copyProgram("http/edges.js", "edges.js");
  const { env, state, close } = await serveEdges();
  onTestFinished(close);
  const retake = (args, more) => project.retake(args, { env: { ...env, ...more } });

  const bare = await project.node(["edges.js", ...names], { env });
  expect(bare.code, bare.stderr).toBe(0);
  const recorded = await retake(["record", "--name", "run", "--", process.execPath, "edges.js", ...names]);
  expect(recorded.stdout, recorded.stderr).toBe(bare.stdout);

  state.requests = 0;
  const replayed = await retake(["replay", "run"]);
  expect(replayed.stdout, replayed.stderr).toBe(bare.stdout);
  expect({ code: replayed.code, requests: state.requests }, replayed.stderr).toEqual({
    code: 0,
    requests: 0,
  });
  return { project, retake, state, stdout: bare.stdout };
}

export function sharedScenarios(client) {
  return `compression upload whole gzipUpload failingBody earlyAnswer abortBefore abortWaiting abortUpload abortReading reset`
    .split(" ")
    .map((scenario) => `${client}/${scenario}`);
}

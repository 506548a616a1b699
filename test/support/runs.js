import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { serveModel } from "./model.js";
import { createProject } from "./project.js";

export function tapePaths(project) {
  return readdirSync(join(project.store, "runs")).map((name) => join(project.store, "runs", name));
}

export function tapeText(path) {
  const bytes = readFileSync(path);
  return (bytes[0] === 0x1f ? gunzipSync(bytes) : bytes).toString();
}

export function tapeEvents(path) {
  return tapeText(path).trim().split("\n").map(JSON.parse);
}

/** The lines of a file that a program appends to, which is then emptied. */
export function takeLines(project, name) {
  if (!existsSync(project.path(name))) return [];
  const lines = readFileSync(project.path(name), "utf8").trim().split("\n");
  rmSync(project.path(name));
  return lines;
}

export async function record(project, options, script = "agent.js", flags = []) {
  const recorded = await project.retake(["record", ...flags, "--", process.execPath, script], options);
  expect(recorded.code, recorded.stderr).toBe(options?.exitCode ?? 0);
  return recorded;
}

/** Replays the last run, and checks that it is identical and prints what `recorded` did. */
export async function expectIdenticalReplay(project, recorded, options, flags = []) {
  const replayed = await project.retake(["replay", "last", ...flags], options);
  expect(replayed.code, replayed.stderr).toBe(0);
  expect(replayed.stdout).toBe(recorded.stdout);
  return replayed;
}

/** The loop program, with a model that asks for a and b at once, then c, then answers. Six steps in all. */
export async function loopProject(env = {}) {
  const project = createProject();
  project.copyProgram("runtime/loop.js", "agent.js");
  const lookup = (key) => ({ name: "lookup", args: { key } });
  const turns = [{ toolCalls: [lookup("a"), lookup("b")] }, { toolCalls: [lookup("c")] }];
  const model = await serveModel(({ turn }, index) => turns[turn] ?? `Answer ${index}`);
  return { project, model, env: { ...model.env, ...env } };
}

/** All that a store holds, uncompressed, in every file. */
export function storedText(project) {
  return readdirSync(project.store, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => tapeText(join(entry.parentPath, entry.name)))
    .join("\n");
}

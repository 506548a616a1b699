import { expect, test } from "vitest";
import { recordEdges, sharedScenarios } from "./edges.js";

const CLIENTS = ["fetch", "undiciFetch", "request", "https", "undiciRequest", "axios"];

test.each(CLIENTS)("%s sees compression, uploads and aborts as without Retake", async (client) => {
  await recordEdges(sharedScenarios(client));
});

test.each(CLIENTS)("a fork sends each kind of body through %s as the program would", async (client) => {
  const names = ["upload", "whole", "gzipUpload"].map((scenario) => `${client}/${scenario}`);
  const { retake, state, stdout } = await recordEdges(names);
  expect(await retake(["fork", "run", "--at", "2"])).toMatchObject({ code: 0 });
  const bodies = (text) => text.match(/body\\":\\"\w+/g);
  expect(bodies((await retake(["fork", "run", "--at", "1"])).stdout)).toEqual(bodies(stdout));
  expect(state.requests).toBe(5);
});

const UPLOADS =
  `fetch/upload request/gzipUpload undiciRequest/failingBody axios/earlyAnswer fetch/abortUpload expect
  stalledUpload undiciForm undiciPipeline twoWayRequest`.split(/\s+/);

test.each(UPLOADS)("%s diverges when its upload changes", async (name) => {
  const { retake, state } = await recordEdges([name]);
  expect(await retake(["replay", "run"], { NOTE: "other" })).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/\+.*other/),
  });
  expect(state.requests).toBe(0);
});

test.each([
  "expect",
  "expectRefused",
  "trailers",
  "timeout",
  "stalledUpload",
  "undiciPipeline",
  "fetch/failingBody",
])("%s ends the same way in a fork", async (name) => {
  const { retake, stdout } = await recordEdges(["hints", name]);
  expect(await retake(["fork", "run", "--at", "2"])).toMatchObject({ code: 0, stdout });
});

test("a request that waits in an agent's queue does not time out", async () => {
  expect((await recordEdges(["queuedHasNoTimeout"])).stdout).not.toContain('"timeout"');
});

test("a compressed model reply streams on replay, so a program can stop after its first piece", async () => {
  expect((await recordEdges(["stopsCompressedStream"])).stdout).toContain("data: {}");
});

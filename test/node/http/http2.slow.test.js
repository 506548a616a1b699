import { once } from "node:events";
import http2 from "node:http2";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { frameReply } from "../../../src/providers/index.ts";
import { serve } from "../../support/server.js";
import { openProject, writeFormat1Tape } from "./sockets-support.js";

/** `seen` counts connections and lists the paths that were asked for. */
async function serveHttp2(handle, certificate) {
  const server = certificate ? http2.createSecureServer(certificate) : http2.createServer();
  const seen = { connections: 0, paths: [] };
  server.on("session", (session) => {
    seen.connections++;
    onTestFinished(() => session.destroy());
  });
  server.on("stream", (stream, headers) => {
    seen.paths.push(headers[":path"]);
    stream.on("error", () => {});
    handle(stream, new URL(headers[":path"], "http://server"), headers);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `${certificate ? "https" : "http"}://127.0.0.1:${server.address().port}`, seen };
}

async function everyKind(stream, { pathname, searchParams }, headers) {
  const { session } = stream;
  if (headers.expect) stream.additionalHeaders({ ":status": 100 });
  if (pathname === "/silent") return;
  if (pathname === "/refuse") return stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
  if (pathname === "/empty") return stream.respond({ ":status": 204 });
  if (pathname === "/wait") await sleep(Number(searchParams.get("ms")));
  const trailers = pathname === "/trailers" && once(stream, "trailers");
  stream.respond({ ":status": 200, "x-many": ["a", "b"] }, { waitForTrailers: Boolean(trailers) });
  if (pathname === "/chat") return stream.pipe(stream);
  if (trailers) stream.on("wantTrailers", async () => stream.sendTrailers((await trailers)[0]));
  if (!/endless|reset|goaway/.test(pathname)) {
    let body = "";
    stream.on("data", (chunk) => {
      body += chunk;
    });
    return stream.on("end", () => stream.end(`Got ${body}`));
  }

  stream.write("Some");
  await sleep(20);
  if (pathname === "/goaway") session.goaway(http2.constants.NGHTTP2_ENHANCE_YOUR_CALM);
  if (searchParams.get("code") === "2") stream.destroy(new Error("Reset"));
  if (searchParams.get("code") === "8") stream.close(http2.constants.NGHTTP2_CANCEL);
}

async function openRaw({ isSecure = false } = {}) {
  const project = openProject();
  const server = await serveHttp2(everyKind, isSecure && project.trustedCertificate());
  const closed = await serve(() => {});
  closed.close();
  Object.assign(project.env, { SERVER: server.url, CLOSED: closed.url });
  return { project, seen: server.seen };
}

test("node:http2 shows a program the same bare, recorded and replayed offline", async () => {
  const { project, seen } = await openRaw({ isSecure: true });
  const bare = await project.bare("http2.js");
  expect(bare.stdout, bare.stderr).toContain("ECONNREFUSED");
  const paths = seen.paths.splice(0);

  const recorded = await project.record("http2.js");
  expect(recorded.stdout).toBe(bare.stdout);
  expect(seen.paths).toEqual(paths);

  const { connections } = seen;
  expect((await project.succeed(["replay", "run"])).stdout).toBe(bare.stdout);
  expect(seen.connections).toBe(connections);
});

test("a changed body diverges, whether it is whole or part of a two-way stream", async () => {
  const { project } = await openRaw();
  await project.record("http2.js", "post", "twoWay");
  for (const change of [{ BODY: "Changed" }, { SECOND_LINE: "Changed\n" }]) {
    const { code, stderr } = await project.retake(["replay", "run"], change);
    expect([code, stderr]).toEqual([3, expect.stringContaining("Changed")]);
  }
});

test("a response that is cut short is shown as failed", async () => {
  const { project } = await openRaw();
  await project.record("http2.js", "get", "destroySession");
  const { steps } = await project.json(["show", "run"]);
  expect(steps.map(({ status }) => status)).toEqual(["ok", "error"]);
});

test("a format 1 tape, which holds no HTTP/2 request, replays only with --run-tools", async () => {
  const { project, seen } = await openRaw();
  const command = writeFormat1Tape(project, "http2", ["http2.js", "post"]);
  expect([(await project.retake(["replay", ...command])).code, seen.connections]).toEqual([4, 0]);
  expect((await project.succeed(["replay", "--run-tools", ...command])).stdout).toContain("Got Hello");
});

test("library runs share a session that was opened before Retake was loaded", async () => {
  const { project, seen } = await openRaw();
  const { stdout, stderr } = await project.bare("pooled-session.js");
  expect(stdout.split("\n"), stderr).toEqual(["Got a,Got b", "Got b", "diverged", "Got outside", ""]);
  expect(seen).toEqual({ connections: 1, paths: ["/echo", "/echo", "/echo"] });
});

async function recordBedrock() {
  const { url, seen } = await serveHttp2(async (stream, { href }) => {
    const body = JSON.parse(await text(stream));
    const result = body.messages.at(-1).content[0].toolResult?.content[0].text;
    const reply = result
      ? { text: `It is ${result}` }
      : { toolCalls: [{ name: "weather", args: { city: "Oslo" } }] };
    const usage = { inputTokens: 100, outputTokens: 10 };
    const { headers, chunks } = frameReply("bedrock-converse", { url: href, body }, { ...reply, usage });
    stream.respond({ ":status": 200, ...Object.fromEntries(headers) });
    stream.end(Buffer.concat(chunks));
  });
  const project = openProject({
    SERVER: url,
    AWS_ACCESS_KEY_ID: "AKIASCRIPTEDSCRIPTED",
    AWS_SECRET_ACCESS_KEY: "scripted-secret-access-key-of-forty-chars",
    AWS_EC2_METADATA_DISABLED: "true",
  });
  expect((await project.record("bedrock.js")).stdout).toBe("It is Sunny");
  project.takeEffects();
  Object.assign(seen, { connections: 0, paths: [] });
  return { project, seen };
}

test("Bedrock's calls decode and replay offline with no credentials", async () => {
  const { project, seen } = await recordBedrock();
  const { steps, totals } = await project.json(["show", "run"]);
  expect(steps.map(({ kind }) => kind)).toEqual(["model", "tool", "model"]);
  expect(totals).toMatchObject({ inputTokens: 200, outputTokens: 20 });

  const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  expect((await project.succeed(["replay", "run"], noKeys)).stdout).toBe("It is Sunny");
  expect((await project.retake(["replay", "run"], { SUFFIX: "!" })).code).toBe(3);
  expect([seen.connections, project.takeEffects()]).toEqual([0, []]);
});

test("a Bedrock run forks, and sends only what follows the cut", async () => {
  const { project, seen } = await recordBedrock();
  const forks = [
    [["--at", "2", "--result", '"Rain"'], "It is Rain", 1],
    [["--at", "3", "--model", "other.model"], "It is Sunny", 1],
    [["--at", "3", "--result", '"Made up"'], "Made up", 0],
    [["--at", "3", "--fail", "Throttled"], "Failed: Throttled\n", 0],
    [["--at", "divergence"], "It is Sunny!", 1, { SUFFIX: "!" }],
  ];
  for (const [flags, stdout, requests, env] of forks) {
    const forked = await project.succeed(["fork", "run", ...flags], env);
    expect([forked.stdout, seen.paths.splice(0).length], flags.join(" ")).toEqual([stdout, requests]);
  }
  expect(project.takeEffects()).toEqual([]);
});

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { Authority } from "../../../src/launch/proxy/authority.ts";

export const CHAT = "/v1/chat/completions";

/** Signs the certificates of the servers that tests start. It is not the proxy's authority. */
const authority = new Authority();
export const identity = authority.identityOf("127.0.0.1");

/** A file that is removed when the test ends. */
export function temporaryFile(content) {
  const folder = mkdtempSync(join(tmpdir(), "retake-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "file"), content);
  return join(folder, "file");
}

/** The environment of a user who trusts those servers. */
export const trusting = () => ({ SSL_CERT_FILE: temporaryFile(authority.root) });

const SERVERS = {
  http: (options) => http.createServer(options),
  https: (options) => https.createServer({ ...identity, ...options }),
  h2: (options) => http2.createSecureServer({ ...identity, allowHTTP1: true, ...options }),
};

/** A server on loopback. `requests` gains each request, with its `body`, before `answer` is called. */
export async function serve(kind, answer = (_request, response) => response.end("hello"), options = {}) {
  const requests = [];
  const sockets = new Set();
  const server = SERVERS[kind](options).on("connection", (socket) => sockets.add(socket));
  server.on("request", async (request, response) => {
    const chunks = [];
    await once(
      request.on("data", (chunk) => chunks.push(chunk)),
      "end",
    );
    requests.push(Object.assign(request, { body: Buffer.concat(chunks) }));
    answer(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  function close() {
    server.close();
    for (const socket of sockets) socket.destroy();
  }
  onTestFinished(close);
  const host = `127.0.0.1:${server.address().port}`;
  return { server, requests, close, host, url: `${kind === "http" ? "http" : "https"}://${host}` };
}

export function run(file, args, env) {
  return new Promise((resolve) => {
    const options = { env: { PATH: process.env.PATH, ...env }, maxBuffer: 2 ** 26, encoding: "latin1" };
    execFile(file, args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import zlib from "node:zlib";

export const API_KEY = "sk-made-up-0123456789abcdefghijklmnop";

/** By kind, the `content-encoding` and how to make the body. */
const COMPRESSED = {
  gzip: ["gzip", (text) => zlib.gzipSync(text, { level: 1 })],
  deflate: ["deflate", zlib.deflateSync],
  raw: ["deflate", zlib.deflateRawSync],
  br: ["br", zlib.brotliCompressSync],
  zstd: zlib.zstdCompressSync ? ["zstd", zlib.zstdCompressSync] : ["identity", Buffer.from],
  stacked: ["gzip, br", (text) => zlib.brotliCompressSync(zlib.gzipSync(text))],
  checksum: ["gzip", (text) => Buffer.concat([zlib.gzipSync(text).subarray(0, -8), Buffer.alloc(8)])],
  cut: ["gzip", (text) => zlib.gzipSync(text).subarray(0, -20)],
  plain: ["gzip", Buffer.from],
  garbage: ["gzip", (text) => Buffer.concat([zlib.gzipSync(text).subarray(0, 10), Buffer.alloc(40, 0xff)])],
};

/** The servers behind test/programs/http/edges.js. `requests` counts what arrives. */
export async function serveEdges() {
  const state = { requests: 0, accepted: undefined };
  const uses = new WeakMap();

  async function handle(request, response) {
    state.requests++;
    const [, route, kind, secret] = /^\/?([^/?]*)\/?([^?]*)(\?secret)?/.exec(request.url);
    response.sendDate = false;
    if (route === "hang") return;
    if (route === "refuse") return response.writeHead(413).end("Too much");
    if (route === "echo") return request.pipe(response).flushHeaders();
    if (route === "endless") return response.write("Some");
    if (route === "reset")
      return response.write("Some", () => sleep(50).then(() => request.socket.destroy()));
    if (route === "accept") {
      state.accepted = buffer(request).catch(() => "cut off");
      return response.end("Accepted");
    }
    if (route === "accepted") return response.end(await state.accepted);
    if (route === "uses")
      return response.end(
        `${uses.set(request.socket, (uses.get(request.socket) ?? 0) + 1).get(request.socket)}`,
      );
    if (route === "v1") {
      const stream = zlib.createBrotliCompress();
      stream.pipe(response.setHeader("content-encoding", "br"));
      return stream.write("data: {}\n\n", () => stream.flush());
    }
    if (route === "compressed") {
      const [coding, compress] = COMPRESSED[kind];
      const lines = Array.from({ length: 300 }, (_, index) => `Line ${index * 7919}\n`);
      return response
        .setHeader("Content-Encoding", coding)
        .end(compress(lines.join("") + (secret ? API_KEY : "")));
    }
    if (route === "slow") await sleep(600);
    if (route === "hints") response.writeEarlyHints({ link: "</a.css>; rel=preload" });

    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    if (route === "length")
      return response.end(JSON.stringify({ declared: request.headers["content-length"] }));
    const { method, url, rawHeaders, rawTrailers } = request;
    response
      .writeHead(200, "Fine", ["X-Twice", "1", "Trailer", "X-End", "x-twice", "2"])
      .addTrailers({ "X-End": "yes" });
    response.end(JSON.stringify({ method, url, rawHeaders, rawTrailers, body: body.toString("hex") }));
  }

  const pem = execFileSync(
    "openssl",
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout - -out -".split(
      " ",
    ),
    { stdio: ["ignore", "pipe", "ignore"] },
  );
  const plain = http.createServer(handle).on("checkContinue", (request, response) => {
    if (request.url !== "/refuse") response.writeContinue();
    void handle(request, response);
  });
  const secure = https.createServer({ key: pem, cert: pem }, handle);
  const proxy = http.createServer(handle).on("connect", ({ url }, socket) => {
    const target = net.connect(url.split(":")[1], "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const [from, to] of [
      [socket, target],
      [target, socket],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  const servers = [plain, secure, proxy];
  await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
  const [SERVER, SECURE_SERVER, PROXY] = servers.map(
    (server) => `${server === secure ? "https" : "http"}://127.0.0.1:${server.address().port}`,
  );
  function close() {
    for (const server of servers) server.close().closeAllConnections();
  }
  return { env: { SERVER, SECURE_SERVER, PROXY, API_KEY }, state, close };
}

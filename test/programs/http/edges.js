// Runs the scenarios that its arguments name, as "client/scenario", and prints all that each one sees.
import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import zlib from "node:zlib";

const { SERVER, SECURE_SERVER, PROXY, NOTE = "hello", API_KEY } = process.env;
const hash = (bytes) => createHash("md5").update(bytes).digest("hex");
const joined = async (body) => Buffer.concat(await Readable.from(body).toArray());
const undici = () => import("undici");

/** Each client resolves to `{ status, headers, body }`, with a body that can be iterated. */
const CLIENTS = {
  async fetch(path, options, send = fetch) {
    const response = await send(SERVER + path, { ...options, duplex: "half" });
    return { status: response.status, headers: [...response.headers], body: response.body };
  },
  undiciFetch: async (path, options) => CLIENTS.fetch(path, options, (await undici()).fetch),
  request(path, options) {
    const isSecure = path.startsWith("https:");
    return new Promise((resolve, reject) => {
      const { body, ...rest } = options;
      const request = (isSecure ? https : http).request(isSecure ? path : SERVER + path, rest, (response) =>
        resolve({ status: response.statusCode, headers: response.rawHeaders, body: response }),
      );
      request.on("error", reject);
      if (body?.pipe) pipeline(body, request).catch(reject);
      else request.end(body);
    });
  },
  https: (path, options) => CLIENTS.request(SECURE_SERVER + path, { ...options, rejectUnauthorized: false }),
  async undiciRequest(path, options) {
    const { statusCode, headers, body } = await (await undici()).request(SERVER + path, options);
    return { status: statusCode, headers, body };
  },
  async axios(path, { body, ...options }) {
    const { default: axios } = await import("axios");
    const config = { url: SERVER + path, data: body, responseType: "stream", validateStatus: null };
    const { status, headers, data } = await axios({ ...config, ...options });
    return { status, headers: { ...headers }, body: data };
  },
};

async function seen(pending) {
  const { status, headers, body } = await pending;
  const chunks = [];
  try {
    for await (const chunk of body) chunks.push(chunk);
  } catch (error) {
    return [status, error.name, error.message, error.code ?? error.cause?.code];
  }
  const bytes = Buffer.concat(chunks);
  return [status, headers, bytes[0] === 0x7b ? bytes.toString() : hash(bytes)];
}

async function* pieces(count, then) {
  for (let index = 0; index < count; index++) {
    yield Buffer.from(`${NOTE} ${index}\n`);
    await sleep(20);
  }
  await then?.();
}

const post = (client, path, body, more) => client(path, { method: "POST", body, ...more });
const never = () => new Promise(() => {});

/** Scenarios that every client runs. */
const SHARED = {
  async compression(client) {
    const results = [];
    for (const kind of ["gzip", "deflate", "raw", "br", "stacked", "checksum", "cut", "plain", "garbage"]) {
      results.push(await seen(client(`/compressed/${kind}`, {})));
    }
    return results;
  },
  upload: (client) =>
    seen(post(client, "/describe", Readable.from(pieces(3)), { headers: { "X-Case": "Kept" } })),
  whole: (client) => seen(post(client, "/describe", Buffer.from(NOTE))),
  gzipUpload: (client) =>
    seen(
      post(client, "/describe", Readable.from(pieces(3)).pipe(zlib.createGzip()), {
        headers: { "content-encoding": "gzip" },
      }),
    ),
  async failingBody(client) {
    const body = Readable.from(pieces(2, () => Promise.reject(new RangeError("No more"))));
    return seen(post(client, "/describe", body));
  },
  earlyAnswer: async (client) => (await post(client, "/refuse", Readable.from(pieces(1, never)))).status,
  abortBefore: (client) => seen(client("/describe", { signal: AbortSignal.abort() })),
  abortWaiting: (client) => seen(client("/hang", { signal: AbortSignal.timeout(100) })),
  abortUpload: (client) =>
    seen(post(client, "/hang", Readable.from(pieces(1, never)), { signal: AbortSignal.timeout(100) })),
  async abortReading(client) {
    const controller = new AbortController();
    const { body } = await client("/endless", { signal: controller.signal });
    for await (const _chunk of body) controller.abort();
  },
  reset: (client) => seen(client("/reset", {})),
};

/** Lists a `node:http` request's events until it closes. */
async function events(path, options, send = (request) => request.end()) {
  const log = [];
  const request = http.request(SERVER + path, options);
  for (const name of ["continue", "timeout", "finish"]) request.on(name, () => log.push(name));
  request.on("information", ({ statusCode, headers }) => log.push([statusCode, headers]));
  request.on("error", ({ code, message }) => log.push([code, message]));
  request.on("response", (response) => {
    let text = "";
    response.on("data", (chunk) => (text += chunk)).on("error", ({ message }) => log.push(message));
    response.on("end", () => log.push([response.statusCode, text, response.rawTrailers]));
  });
  const closed = new Promise((resolve) => request.on("close", resolve));
  await send(request);
  await closed;
  return log;
}

const expecting = { method: "PUT", headers: { Expect: "100-continue" } };

const OWN = {
  expect: () => events("/describe", expecting, (request) => request.on("continue", () => request.end(NOTE))),
  expectRefused: () =>
    events("/refuse", expecting, (request) =>
      request.on("response", (r) => r.on("end", () => request.destroy())),
    ),
  hints: () => events("/hints", {}),
  trailers: () =>
    events(
      "/describe",
      { method: "POST", headers: { Trailer: "X-Sum", "Transfer-Encoding": "chunked" } },
      (request) => {
        request.addTrailers({ "X-Sum": "1" });
        request.end(NOTE);
      },
    ),
  headerList: () => events("/describe", { headers: ["Host", "a", "X-A", "1", "x-b", "2", "x-a", "3"] }),
  asterisk: () => events("", { method: "OPTIONS", path: "*" }),
  destroyAtOnce: () => events("/describe", {}, (request) => request.end().destroy()),
  timeout: () =>
    events("/hang", { timeout: 100 }, (request) => request.on("timeout", () => request.destroy()).end()),
  stalledUpload: () =>
    events("/hang", { method: "POST" }, (request) =>
      request.setTimeout(100, () => request.destroy()).write(NOTE),
    ),
  resetEvents: () => events("/reset", {}),
  async queuedHasNoTimeout() {
    const agent = new http.Agent({ maxSockets: 1 });
    const [, log] = await Promise.all([
      events("/slow", { agent }),
      events("/describe", { agent, timeout: 400 }),
    ]);
    return log;
  },
  async uploadAfterAnswer() {
    const request = http.request(`${SERVER}/accept`, { method: "POST" });
    request.write("first ");
    const [response] = await once(request, "response");
    await joined(response);
    await sleep(20);
    await once(request.end("second"), "finish");
    return events("/accepted", {});
  },
  async keepAlive() {
    const agent = new http.Agent({ keepAlive: true });
    const logs = [await events("/uses", { agent }), await events("/uses", { agent })];
    agent.destroy();
    return logs;
  },
  createConnection: () =>
    events("/describe", { createConnection: ({ port, host }) => net.connect(port, host) }),
  async proxy() {
    const { default: ProxyAgent } = await import("https-proxy-agent");
    return seen(CLIENTS.https("/describe", { agent: new ProxyAgent(PROXY) }));
  },
  async context() {
    const storage = new AsyncLocalStorage();
    const inside = (resolve) => (response) => response.resume().on("end", () => resolve(storage.getStore()));
    const get = () => new Promise((resolve) => http.get(`${SERVER}/describe`, inside(resolve)));
    return [await storage.run("a", get), await storage.run("b", get)];
  },

  async undiciHints() {
    const log = [];
    const { body, trailers } = await (await undici()).request(`${SERVER}/hints`, {
      onInfo: (info) => log.push(info),
    });
    return [log, await body.text(), trailers];
  },
  undiciHeaders: () =>
    seen(
      CLIENTS.undiciRequest("/describe", {
        headers: ["X-A", "1", "x-b", "2", "X-A", "3"],
        query: { a: [1, 2] },
      }),
    ),
  async undiciForm() {
    const body = new (await undici()).FormData();
    body.append("file", new Blob([NOTE]), "a.txt");
    return seen(post(CLIENTS.undiciRequest, "/length", body));
  },
  async undiciFormPackage() {
    const body = new (await import("form-data")).default();
    body.append("note", NOTE);
    return seen(post(CLIENTS.undiciRequest, "/length", body, { headers: body.getHeaders() }));
  },
  async undiciStream() {
    const chunks = [];
    const sink = () => new Writable({ write: (chunk, _encoding, done) => done(void chunks.push(chunk)) });
    const { trailers } = await (await undici()).stream(
      `${SERVER}/describe`,
      { method: "PUT", body: NOTE },
      sink,
    );
    return [chunks.join(""), trailers];
  },
  async undiciPipeline() {
    const duplex = (await undici()).pipeline(`${SERVER}/echo`, { method: "PUT" }, ({ body }) => body);
    return String(await joined(Readable.from(pieces(3)).pipe(duplex)));
  },
  async undiciProxy() {
    const dispatcher = new (await undici()).ProxyAgent(PROXY);
    return seen(CLIENTS.undiciRequest("/describe", { dispatcher }));
  },
  async twoWayRequest() {
    const body = ReadableStream.from(pieces(1, never));
    const response = await fetch(new Request(`${SERVER}/echo`, { method: "POST", body, duplex: "half" }));
    for await (const chunk of response.body) return Buffer.from(chunk).toString();
  },

  /** The key is in every body, so replay has only their text, and must compress it again. */
  async secrets() {
    const decoders = {
      gzip: "gunzipSync",
      deflate: "inflateSync",
      raw: "inflateRawSync",
      br: "brotliDecompressSync",
    };
    if (zlib.zstdCompressSync) decoders.zstd = "zstdDecompressSync";
    const results = [];
    for (const [kind, decoder] of Object.entries({ ...decoders, checksum: "gunzipSync" })) {
      const bytes = await joined((await CLIENTS.request(`/compressed/${kind}?secret`, {})).body);
      try {
        results.push(String(zlib[decoder](bytes)).includes(API_KEY));
      } catch (error) {
        results.push(error.code);
      }
    }
    await seen(CLIENTS.request("/compressed/stacked?secret", {}));
    await seen(CLIENTS.fetch("/compressed/zstd?secret", {}));
    const text = `${"Filler. ".repeat(50)}${API_KEY}`;
    for (const [coding, body] of [
      ["deflate", zlib.deflateRawSync(text)],
      ["gzip", zlib.gzipSync(text).subarray(0, -4)],
      ["gzip", zlib.gzipSync(`${"Filler. ".repeat(600_000)}${text}`)],
    ]) {
      await seen(post(CLIENTS.fetch, "/length", body, { headers: { "content-encoding": coding } }));
    }
    const request = http.request(`${SERVER}/endless`, {
      method: "POST",
      headers: { "content-encoding": "br" },
    });
    request.write(zlib.brotliCompressSync(text));
    const [response] = await once(request, "response");
    await once(response, "data");
    request.destroy();
    return results;
  },
  async stopsCompressedStream() {
    const { body } = await CLIENTS.axios(`/v1/chat/completions`, {
      method: "POST",
      body: { model: "m", messages: [] },
    });
    for await (const chunk of body) return String(chunk);
  },
};

for (const name of process.argv.slice(2)) {
  const [client, scenario] = name.split("/");
  const running = scenario ? SHARED[scenario](CLIENTS[client]) : OWN[name]();
  const result = await running.catch((error) => [
    error.name,
    error.message,
    error.code,
    error.cause?.message,
  ]);
  console.log(name, JSON.stringify(result));
}
// Some scenarios leave an upload that never ends.
process.exit(0);

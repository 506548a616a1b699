// Makes the same requests through the client that its argument names, and prints all that it can see of them.
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { createGunzip } from "node:zlib";

const clients = {
  async http(url, { method, body, signal }) {
    const request = http.request(url, { method, signal });
    if (body) request.write(body);
    const [response] = await once(request.end(), "response");
    const isZipped = response.headers["content-encoding"] === "gzip";
    const stream = isZipped ? response.pipe(createGunzip()) : response;
    return { status: response.statusCode, headers: response.headers, stream };
  },

  async axios(url, { method, body, signal }) {
    const { default: axios } = await import("axios");
    const options = { url, method, data: body, signal, responseType: "stream", validateStatus: null };
    const { status, headers, data } = await axios(options);
    return { status, headers, stream: data };
  },

  async undiciRequest(url, options) {
    const { Agent, request } = await import("undici");
    const { statusCode, headers, body } = await request(url, {
      method: "GET",
      ...options,
      dispatcher: new Agent(),
    });
    const stream = headers["content-encoding"] === "gzip" ? body.pipe(createGunzip()) : body;
    return { status: statusCode, headers, stream };
  },

  undiciFetch: async (url, options) => fromFetch(await (await import("undici")).fetch(url, options)),
};

function fromFetch({ status, headers, body }) {
  return { status, headers: Object.fromEntries(headers), stream: body };
}

const client = clients[process.argv[2]];

async function show(path, options = {}, base = process.env.SERVER) {
  try {
    const { status, headers, stream } = await client(base + path, options);
    console.log(path, status, headers["x-served"], headers["content-type"], stream ? await text(stream) : "");
  } catch (error) {
    console.log(path, "failed:", error.name, error.code ?? error.cause?.code);
  }
}

await show("/echo", { method: "POST", body: process.env.NOTE ?? "héllo" });
await show("/echo", { method: "HEAD" });
await show("/missing");
await show("/zipped");
await show("/broken");
await show("/refused", {}, process.env.CLOSED);
await Promise.all(["/late", "/early"].map((path) => show(path)));

// The server ends this stream only when it is hung up on, so its first chunk has to arrive by itself.
const abort = new AbortController();
const { stream } = await client(`${process.env.SERVER}/endless`, { signal: abort.signal });
for await (const chunk of stream) {
  console.log("first chunk", Buffer.from(chunk).toString());
  break;
}
abort.abort();

// Sends or reads the file that its arguments name, in one of several ways, and prints what came of it.
import { createHash } from "node:crypto";
import { createReadStream, openAsBlob, readFileSync } from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { createGzip } from "node:zlib";

const [way, file] = process.argv.slice(2);
const url = `${process.env.SERVER}/large`;
const put = async (body, more) => (await fetch(url, { method: "PUT", body, duplex: "half", ...more })).text();
const request = (send, headers) =>
  new Promise((resolve) => send(http.request(url, { method: "PUT", headers }, resolve))).then(text);
const undici = async (body) =>
  (await (await import("undici")).request(url, { method: "PUT", body })).body.text();

async function readSlowly(body) {
  const hash = createHash("md5");
  for await (const chunk of body) await setImmediate(hash.update(chunk));
  return hash.digest("hex");
}

const WAYS = {
  fetchBuffer: () => put(readFileSync(file)),
  fetchText: () => put(readFileSync(file, "utf8")),
  fetchStream: () => put(createReadStream(file)),
  fetchBlob: async () => put(await openAsBlob(file)),
  fetchRequest: async () =>
    (await fetch(new Request(url, { method: "PUT", body: await openAsBlob(file) }))).text(),
  async fetchForm() {
    const form = new FormData();
    form.append("file", await openAsBlob(file), "large.txt");
    return put(form);
  },
  httpBuffer: () => request((sending) => sending.end(readFileSync(file))),
  httpStream: () => request((sending) => createReadStream(file).pipe(sending)),
  httpGzip: () =>
    request(
      (sending) =>
        createReadStream(file)
          .pipe(createGzip({ level: Number(process.env.LEVEL ?? 1) }))
          .pipe(sending),
      {
        "content-encoding": "gzip",
      },
    ),
  undiciBuffer: () => undici(readFileSync(file)),
  undiciBlob: async () => undici(await openAsBlob(file)),
  async axiosForm() {
    const form = new (await import("form-data")).default();
    form.append("file", createReadStream(file));
    return (await (await import("axios")).default.put(url, form, { maxRedirects: 0, responseType: "text" }))
      .data;
  },
  fetchDownload: async () => readSlowly((await fetch(url)).body),
  httpDownload: async () => readSlowly(await new Promise((resolve) => http.get(url, resolve))),
};

console.log(await WAYS[way]());

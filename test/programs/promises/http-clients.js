// Makes requests through the clients below `fetch`. Tapes that released versions recorded of it are replayed by
// every later one, so what it does must never change: write another program instead.
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import { request } from "undici";

const { MODEL = "http://127.0.0.1:1" } = process.env;

const head = await request(`${MODEL}/upload`, { method: "HEAD" });
console.log(head.statusCode, await head.body.text());

const [zipped] = await once(http.get(`${MODEL}/zipped?b=2&a=1`), "response");
console.log(gunzipSync(await buffer(zipped)).toString());

const headers = { "content-encoding": "gzip" };
const compressed = await request(`${MODEL}/upload`, { method: "PUT", headers, body: gzipSync("notes") });
console.log(compressed.statusCode, await compressed.body.text());

const form = new FormData();
form.set("purpose", "notes");
form.set("file", new File([new Uint8Array([0, 255])], "a.bin"));
console.log((await fetch(`${MODEL}/upload`, { method: "POST", body: form })).status);

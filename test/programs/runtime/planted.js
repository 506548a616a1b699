// Puts the texts of planted.json in each place that a tape stores, and passes on what it is given, as an agent does.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { text as readAll } from "node:stream/consumers";
import { decide, step, tool } from "retake";

const { url, places, late } = JSON.parse(readFileSync("planted.json", "utf8"));
const history = [];

async function post(path, body, options) {
  const response = await fetch(url + path, { method: "POST", body, ...options });
  return response.text();
}

async function passOn(text) {
  history.push(text);
  await post("/history", JSON.stringify({ model: process.env.MODEL ?? "small", history }));
}

await tool("args", async () => "ok")({ texts: places["tool arguments"] });
await passOn(await tool("result", async () => places["tool result"].join("\n"))());
await passOn(String(await step("bytes", async () => Buffer.from(places["step result"].join("\n")))));
await tool("error", async () => Promise.reject(new Error(places["tool error"].join("\n"))))().catch(
  ({ message }) => passOn(message),
);
const yielding = tool("yield", async function* () {
  yield* places["yielded item"];
});
for await (const item of yielding()) history.push(item);
await tool("outer", () => post("/inner", places["inner request"].join("\n")))();

await tool("write", async () => writeFileSync("notes.txt", places["written file"].join("\n")))();
await passOn(execFileSync("printf", ["%s\\n", ...places.command], { encoding: "utf8" }));

await post("/text", places["request body"].join("\n"));
const upload = [...places.upload.join("\n").matchAll(/.{1,50}/gs)].map(([piece]) => Buffer.from(piece));
await post("/upload", ReadableStream.from(upload), { duplex: "half" });
await post("/binary", Buffer.concat([Buffer.of(255), Buffer.from(places["binary request"].join("\n"))]));

await passOn(JSON.parse(await post("/json")).texts.join("\n"));
await passOn(await post("/gzip"));
await passOn(await post("/chunks"));
const deltas = (await post("/deltas")).trim().split("\n\n");
await passOn(deltas.map((line) => JSON.parse(line.slice("data: ".length)).delta).join(""));
await passOn(await readAll(process.stdin));
await passOn(process.argv.slice(2).join("\n"));

decide({
  options: ["a"],
  chosen: "a",
  rationale: places.decision.join("\n"),
  meta: { note: places.metadata },
});
for (const character of `${places.stdout.join("\n")}\n`.match(/.{1,7}/gs)) process.stdout.write(character);
console.log(history.join("\n"));

for (const value of late) await post("/proof", "", { headers: { authorization: `Bearer ${value}` } });

// Records a run that is still open when the process ends in the way that the argument names.
import { once } from "node:events";
import { createServer } from "node:net";
import { record, tool } from "retake";

const [how] = process.argv.slice(2);
const lookup = tool("lookup", () => how);

if (!["busy script", "empty loop"].includes(how))
  await once(createServer().listen(0, "127.0.0.1"), "listening");
if (how === "own handler") process.on("SIGTERM", () => setImmediate(() => process.exit(7)));
await record({}, async () => {
  await lookup();
  if (how === "signal-exit")
    (await import("signal-exit")).onExit((_, signal) => console.log(`bye ${signal}`));
  if (how === "exit") process.exit(5);
  if (how === "empty loop") return;
  console.log(`listeners ${process.listenerCount("SIGTERM")}`);
  if (how === "busy script") return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20_000);
  await new Promise(() => setInterval(() => {}, 1000));
});

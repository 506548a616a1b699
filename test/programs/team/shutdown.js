// Records a run that is still open when the process ends in the way that the argument names.
import { record, tool } from "retake";

const [how] = process.argv.slice(2);
const lookup = tool("lookup", () => how);

if (how === "own handler") process.on("SIGTERM", () => setImmediate(() => process.exit(7)));
await record({}, async () => {
  await lookup();
  if (how === "signal-exit")
    (await import("signal-exit")).onExit((_, signal) => console.log(`bye ${signal}`));
  if (how === "exit") process.exit(5);
  if (how === "empty loop") return;
  console.log(`listeners ${process.listenerCount("SIGTERM")}`);
  await new Promise(() => setInterval(() => {}, 1000));
});

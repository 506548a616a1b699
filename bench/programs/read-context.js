// Times how long it takes to get, from a file that is not yet open, the messages that each given model call saw.
// Usage: read-context.js retake|langgraph FILE CALL…
import { writeSync } from "node:fs";

const [reader, path, ...calls] = process.argv.slice(2);

async function retakeReader() {
  const { readContext, Tape } = await import(process.env.READER);
  // Loading modules is timed for neither reader.
  await import("node:zlib");
  return (call) => {
    const tape = Tape.open(path);
    const { messages } = readContext(tape, 2 * call - 1);
    tape.close();
    return messages;
  };
}

async function langgraphReader() {
  const { compileGraph, THREAD } = await import("./graph.js");
  const open = () => compileGraph({ database: path, model() {}, tool() {}, isDone() {} });
  const { db } = open().checkpointer;
  const ids = db.prepare("SELECT checkpoint_id FROM checkpoints ORDER BY checkpoint_id").pluck().all();
  db.close();
  // Compiling a graph is no part of reading, and SQLite reads nothing until it is asked.
  const graphs = calls.map(open);
  return async (call) => {
    const configurable = { ...THREAD, checkpoint_id: ids[2 * call - 1] };
    return (await graphs.pop().getState({ configurable })).values.messages;
  };
}

const read = await (reader === "retake" ? retakeReader() : langgraphReader());
const readMs = [];
for (const call of calls.map(Number)) {
  const startedAt = performance.now();
  const { length } = await read(call);
  readMs.push(performance.now() - startedAt);
  if (length !== 2 * call) throw new Error(`Call ${call} saw ${2 * call} messages, but ${length} were read`);
}
writeSync(3, JSON.stringify({ readMs }));

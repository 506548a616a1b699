// The least that a recorder with Retake's guarantees must do, with nothing compared, redacted or compressed:
// follow the async context, write six lines a call, and hand over each result in an event-loop turn of its own.
import { AsyncLocalStorage } from "node:async_hooks";
import { openSync, writeSync } from "node:fs";
import { setImmediate as ownTurn } from "node:timers/promises";

/** About what one turn adds to a request. */
const NEW_CHARACTERS = 2400;

const scope = new AsyncLocalStorage();
const journal = openSync("floor.jsonl", "a");
const write = (event) => writeSync(journal, `${JSON.stringify(event)}\n`);
const liveFetch = fetch;

async function deliver(event) {
  await ownTurn();
  write(event);
}

globalThis.fetch = async (url, init) => {
  write({ url, added: init.body.slice(-NEW_CHARACTERS) });
  const live = await scope.run("live", liveFetch, url, init);
  await deliver({ headers: [...live.headers] });
  const reader = live.body.getReader();
  async function pull(controller) {
    const { done, value } = await reader.read();
    await deliver({ text: value && Buffer.from(value).toString() });
    if (done) controller.close();
    else controller.enqueue(new Uint8Array(value));
  }
  return new Response(new ReadableStream({ type: "bytes", pull }), live);
};

export function wrapTool(name, run) {
  return async (args) => {
    write({ name, args });
    const result = await scope.run(name, run, args);
    await deliver({ result });
    return result;
  };
}

export { finish, wrapModel } from "./none.js";

import type { MessagePort, Worker } from "node:worker_threads";
import { type BirpcReturn, createBirpc } from "birpc";
import { RetakeError } from "../../base/errors.ts";

/** birpc's message, in which `e` is the error that a call threw. */
interface Message {
  e?: unknown;
  retakeError?: Pick<RetakeError, "code" | "message" | "hint">;
}

/** Lets the other end of `port` call the functions in `local`, and returns a proxy for the functions there. */
export function connect<Remote extends object, Local extends object = object>(
  port: Worker | MessagePort,
  local: Local,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post: (message) => port.postMessage(message),
    on: (listener) => void port.on("message", listener),
    // Reading a long tape has no time limit.
    timeout: -1,
    serialize,
    deserialize,
  });
}

/** A structured clone of an error loses its class and its own fields, which a `RetakeError` needs. */
function serialize({ e, ...message }: Message): Message {
  if (!(e instanceof RetakeError)) return { ...message, e };
  return { ...message, retakeError: { code: e.code, message: e.message, hint: e.hint } };
}

function deserialize({ retakeError: error, ...message }: Message): Message {
  return error ? { ...message, e: new RetakeError(error.code, error.message, error) } : message;
}

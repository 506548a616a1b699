import { MessageChannel } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { RetakeError } from "../../src/base/errors.ts";
import { connect } from "../../src/services/project/worker-rpc.ts";

/** The error that a caller sees when the other end throws `error`. */
function throwAcrossPorts(error) {
  const { port1, port2 } = new MessageChannel();
  onTestFinished(() => port1.close());
  connect(port1, { fail: () => Promise.reject(error) });
  return connect(port2, {})
    .fail()
    .catch((received) => received);
}

test("a RetakeError arrives whole in the calling thread", async () => {
  const received = await throwAcrossPorts(new RetakeError("bad_usage", "No such page", { hint: "Go back." }));
  expect(received).toBeInstanceOf(RetakeError);
  expect(received).toMatchObject({ code: "bad_usage", message: "No such page", hint: "Go back." });
});

test("any other error keeps its stack for the log", async () => {
  const thrown = new TypeError("A bug");
  const received = await throwAcrossPorts(thrown);
  expect(received).toBeInstanceOf(TypeError);
  expect(received.stack).toBe(thrown.stack);
});

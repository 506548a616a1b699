import { describe, expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { createProject } from "../support/project.js";
import { openSocket, upload } from "./every-kind.js";
import { writeRun } from "./tapes.js";

/** A heap that cannot hold the step's content. */
const env = { NODE_OPTIONS: "--max-old-space-size=64" };

function* pieces(count, length) {
  for (let index = 0; index < count; index++) yield `piece ${index} `.padEnd(length, "a b ");
}

function longSocket(run) {
  const socket = openSocket(run);
  for (const piece of pieces(50_000, 2000)) socket.receive(piece);
}

describe.each([
  ["an upload", (run) => upload(run, pieces(2000, 50_000))],
  ["a WebSocket", longSocket],
])("%s of 100 MB", (_, write) => {
  test.each(["show last", "show last --step 1", "show last --json", "diff last last"])(
    "takes bounded memory and output in `retake %s`",
    async (command) => {
      const project = createProject();
      writeRun(new Store({ dir: project.store }), write);
      const { code, stdout, stderr } = await project.retake(command.split(" "), { env });
      expect(code, stderr).toBe(0);
      expect(stdout.length).toBeLessThan(1_100_000);
    },
  );
});

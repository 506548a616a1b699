import { expect, test } from "vitest";
import { isWriterAlive, NO_WRITER, thisWriter } from "../../src/storage/liveness.ts";

test("a tape's writer is alive only on its own machine", () => {
  expect(isWriterAlive({ process: thisWriter() })).toBe(true);
  expect(isWriterAlive({ process: { ...thisWriter(), host: "elsewhere" } })).toBe(false);
  expect(isWriterAlive({ process: NO_WRITER })).toBe(false);
});

test.runIf(process.platform === "linux")("a later process with the writer's id is not the writer", () => {
  const writer = thisWriter();
  expect(isWriterAlive({ process: { ...writer, startTick: writer.startTick - 1 } })).toBe(false);
});

import { expect, test } from "vitest";
import { tapeEvents, tapePaths } from "../../support/runs.js";
import { API_KEY } from "./edge-server.js";
import { recordEdges, sharedScenarios } from "./edges.js";

test("node:http shows the same events and sends the same bytes as without Retake", async () => {
  const own = `expect expectRefused hints trailers headerList asterisk destroyAtOnce timeout stalledUpload
    resetEvents uploadAfterAnswer keepAlive createConnection proxy context`;
  await recordEdges([...own.split(/\s+/), ...sharedScenarios("request")]);
});

test("undici and a streamed Request behave as without Retake", async () => {
  const own = `undiciHints undiciHeaders undiciForm undiciFormPackage undiciStream undiciPipeline undiciProxy
    twoWayRequest`;
  await recordEdges(own.split(/\s+/));
});

test("a secret in a compressed body reaches the tape in no form", async () => {
  const { project, stdout } = await recordEdges(["secrets"]);
  expect(stdout).toMatch(/\[(true,){4,5}"Z_DATA_ERROR"\]/);
  const events = tapeEvents(tapePaths(project)[0]);
  expect(JSON.stringify(events)).not.toContain(API_KEY);
  // All that is not text is the end of the one checksum that is wrong.
  const opaque = events.flatMap(({ encoded = [], base64, body }) => [
    ...encoded,
    base64 ?? body?.base64 ?? "",
  ]);
  expect(opaque.join("").length).toBeLessThan(20);
});

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/**
 * A loopback server that lasts for one test. `handle` gets `{ method, url, headers, bytes, body, json }`
 * and the Node response; if it returns a value, that is sent as JSON. `requests` lists what arrived.
 */
export async function serve(handle) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const bytes = await buffer(incoming).catch(() => undefined);
    if (!bytes) return;
    const { method, url, headers } = incoming;
    const body = bytes.toString();
    const isJson = body !== "" && headers["content-type"]?.includes("json");
    const request = { method, url, headers, bytes, body, json: isJson ? JSON.parse(body) : undefined };
    requests.push(request);
    const answer = await handle(request, response);
    if (answer === undefined || answer === response) return;
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  function close() {
    server.closeAllConnections();
    server.close();
  }
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close };
}

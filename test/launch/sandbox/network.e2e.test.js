import { describe, expect, test } from "vitest";
import { hasSandbox } from "../../support/sandbox.js";
import { GET, get, recordedProject, serveHits } from "./support.js";

describe.skipIf(!hasSandbox)("in the sandbox", () => {
  test("a replay reaches neither a port nor a Unix socket of the machine", async () => {
    const { project, replayBeside } = await recordedProject(GET);
    const [port, socket] = [await serveHits(), await serveHits(project.path("service.sock"))];
    const { stdout } = await replayBeside(`${get(port.url)}; ${get(project.path("service.sock"))}`);
    expect(stdout).toBe("ECONNREFUSED\nECONNREFUSED\n");
    expect([...port.hits, ...socket.hits]).toEqual([]);
  });

  test("the live tools of a Node program's fork reach both", async () => {
    const { project, forkInto } = await recordedProject(GET);
    const [port] = [await serveHits(), await serveHits(project.path("service.sock"))];
    const forked = await forkInto(`${get(port.url)}; ${get(project.path("service.sock"))}`);
    expect(forked).toMatchObject({ stdout: "reached\nreached\n", report: { sandbox: true } });
  });

  test("a command beside Node gets out of a fork only after the cut", async () => {
    const { reported } = await recordedProject(GET);
    const { hits, url } = await serveHits();
    const line = `${get(`${url}/before`)}; node agent.js; ${get(`${url}/after`)}`;
    const forked = await reported(["fork", "--at", "2", "--", "sh", "-c", line], {
      LINE: get(`${url}/tool`),
    });
    expect(forked.code, forked.stderr).toBe(0);
    expect(hits).toEqual(["/tool", "/after"]);
  });

  test("Node's live connections leave such a fork as they would have left the machine", async () => {
    const { project, reported } = await recordedProject({
      "live.js": `
        import { once } from "node:events";
        import http from "node:http";
        import { text } from "node:stream/consumers";
        import { tool } from "retake";
        const ask = (to) => once(http.get(to), "response").then(([answer]) => text(answer), ({ code }) => code);
        await tool("first", async () => 1)();
        await tool("second", async () => {
          const own = http.createServer((_, response) => response.end("own")).listen(0, "127.0.0.1");
          await once(own, "listening");
          const targets = [{ socketPath: process.env.SOCKET }, process.env.URL, "http://127.0.0.1:1"];
          for (const to of [...targets, "http://127.0.0.1:" + own.address().port]) console.log((await ask(to)).trim());
          own.close();
        })();`,
    });
    const SOCKET = project.path("service.sock");
    const [{ url: URL }] = [await serveHits(), await serveHits(SOCKET)];
    const command = ["sh", "-c", "ls >/dev/null; node live.js"];
    const forked = await reported(["fork", "--at", "2", "--", ...command], { SOCKET, URL });
    expect(forked.stdout, forked.stderr).toBe("reached\nreached\nECONNREFUSED\nown\n");
  });
});

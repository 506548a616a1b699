import dgram from "node:dgram";
import { once } from "node:events";
import net from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { contentsOf } from "../support/folders.js";
import { createProject } from "../support/project.js";
import { scratchFolder } from "../support/scratch.js";
import { serve } from "../support/server.js";
import { MODES } from "./files/editor.js";

const PROGRAMS = Number(process.env.RETAKE_TEST_REPEATS ?? 1) * 12;

const WRITES = ["writeSync", "writeCallback", "writePromise", "writeStream", "writeDescriptor"];
const COMMANDS = ["execSync", "exec", "spawn"];
const OTHER_FILE_CALLS = ["append", "writeOutside", "read", "list", "remove", "rename", "makeFolder"];
/** Outside a tool these cannot be served, and so stop a replay. */
const SOCKETS = ["tcp", "udp"];

const operation = fc.record({
  kind: fc.constantFrom(...WRITES, ...COMMANDS, ...OTHER_FILE_CALLS, ...SOCKETS, "fetch"),
  path: fc.constantFrom("data/a", "data/b", "data/new"),
  text: fc.constantFrom("one", "two", "three"),
  inTool: fc.boolean(),
});
/** An operation whose text a replay must compare. A write outside tools gets a path that nothing else touches. */
const edited = fc
  .record({ kind: fc.constantFrom(...WRITES, ...COMMANDS, "fetch"), inTool: fc.boolean() })
  .map((fields) => ({ ...fields, path: "result" }));
const programs = fc.sample(
  fc.tuple(
    fc.array(operation, { minLength: 3, maxLength: 6 }),
    edited,
    fc.array(operation, { maxLength: 4 }),
  ),
  { seed: 1, numRuns: PROGRAMS },
);

async function startServers() {
  let packets = 0;
  const http = await serve(({ body }) => ({ got: body }));
  const tcp = net.createServer((socket) => {
    packets++;
    socket.resume().end();
  });
  const udp = dgram.createSocket("udp4").on("message", () => packets++);
  await Promise.all([
    once(tcp.listen(0, "127.0.0.1"), "listening"),
    once(udp.bind(0, "127.0.0.1"), "listening"),
  ]);
  onTestFinished(() => [tcp.close(), udp.close()]);
  const env = { HTTP_URL: http.url, TCP_PORT: tcp.address().port, UDP_PORT: udp.address().port };
  return { env, reached: () => packets + http.requests.length };
}

test.each(programs.map((program, index) => [index + 1, ...program]))(
  "nothing leaves a replay of random program %i, which is identical only while it is unchanged",
  async (_, earlier, target, later) => {
    const servers = await startServers();
    const outside = scratchFolder()("");
    const project = createProject({ "data/a": "a", "data/b": "b" });
    project.copyProgram("walls/mix.js", "mix.js");
    const envFor = (text) => ({
      ...servers.env,
      OUTSIDE: outside,
      OPERATIONS: JSON.stringify([...earlier, { ...target, text }, ...later]),
    });
    expect(
      await project.retake(["record", "--", "node", "mix.js"], { env: envFor("recorded") }),
    ).toMatchObject({ code: 0 });
    project.takeEffects();
    const world = () => [
      contentsOf(project.dir),
      contentsOf(outside),
      servers.reached(),
      project.takeEffects(),
    ];
    const recorded = world();
    const usesSocket = [...earlier, ...later].some(({ kind, inTool }) => !inTool && SOCKETS.includes(kind));

    for (const [, mode] of MODES) {
      const replay = (text) => project.retake(["replay", "last"], { env: { ...envFor(text), ...mode } });
      const unchanged = await replay("recorded");
      expect(unchanged.code, unchanged.stderr).toBe(usesSocket ? 4 : 0);
      expect(usesSocket ? [3, 4] : [3]).toContain((await replay("changed")).code);
      expect(world()).toEqual(recorded);
    }
  },
);

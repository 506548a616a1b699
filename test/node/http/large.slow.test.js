import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";

/** Twice the length up to which a body is stored whole. */
const TEXT = randomBytes(4 * 1024 * 1024)
  .toString("hex")
  .replace(/(.{30})../g, "$1 \n");

async function recorded(way) {
  const project = createProject({ "large.txt": TEXT });
  project.copyProgram("http/large.js", "large.js");
  const server = await serve(({ method, bytes, headers }, response) =>
    response.end(method === "GET" ? TEXT : `${bytes.length} of ${headers["content-length"]}`),
  );
  const env = { SERVER: server.url };
  const bare = await project.node(["large.js", way, "large.txt"], { env });
  const retake = (args, more) => project.retake([...args], { env: { ...env, ...more } });
  const same = { code: 0, stdout: bare.stdout };
  expect(
    await retake(["record", "--name", "run", "--", process.execPath, "large.js", way, "large.txt"]),
  ).toMatchObject(same);
  return { project, server, retake, same };
}

const UPLOADS =
  `fetchBuffer fetchText fetchStream fetchBlob fetchRequest fetchForm httpBuffer httpStream httpGzip
  undiciBuffer undiciBlob axiosForm`.split(/\s+/);

test.each(UPLOADS)("a long upload by %s is followed to its last byte", async (way) => {
  const { project, server, retake, same } = await recorded(way);
  const replayed = await retake(["replay", "run"], { LEVEL: "6" });
  expect(replayed, replayed.stderr).toMatchObject(same);
  expect(server.requests).toHaveLength(2);
  expect(await retake(["fork", "run", "--at", "1"])).toMatchObject(same);
  expect(server.requests).toHaveLength(3);

  project.write("large.txt", `${TEXT.slice(0, -3)}X \n`);
  expect(await retake(["replay", "run"])).toMatchObject({ code: 3, stderr: expect.stringContaining("X") });
  expect(server.requests).toHaveLength(3);
});

test.each(["fetchDownload", "httpDownload"])("a long %s with a slow reader replays", async (way) => {
  const { server, retake, same } = await recorded(way);
  expect(await retake(["replay", "run"])).toMatchObject(same);
  expect(server.requests).toHaveLength(2);
});

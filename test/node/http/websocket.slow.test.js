import { expect, test } from "vitest";
import { eventsOfOnlyRun } from "../../frameworks/support.js";
import { serve } from "../../support/server.js";
import { NOTHING, openProject, serveSockets, writeFormat1Tape } from "./sockets-support.js";

function everyKind(socket, path) {
  if (path === "/echo") socket.on("message", (data, binary) => socket.send(data, { binary }));
  if (path === "/ping") socket.on("pong", (data) => socket.close(1000, `Pong ${data}`)).ping("1");
  if (path === "/close") socket.send("Last words", () => socket.close(4001, "Going"));
  if (path === "/drop") socket.send("Last words", () => socket.terminate());
  if (path !== "/fragments") return;
  socket.send("One, ", { fin: false });
  socket.send("two", { fin: true });
  socket.close();
}

async function open({ isSecure = false, ...env } = {}) {
  const project = openProject(env);
  const server = await serveSockets(everyKind, isSecure && project.trustedCertificate());
  const closed = await serve(() => {});
  closed.close();
  Object.assign(project.env, { SERVER: server.url, CLOSED: closed.url.replace("http", "ws") });
  return { project, server };
}

// Node has a client of its own from version 22 on.
test.each(["ws", "undici", ...(globalThis.WebSocket ? ["global"] : [])])(
  "%s shows a program the same bare, recorded and replayed offline",
  async (CLIENT) => {
    const { project, server } = await open({ CLIENT, isSecure: true });
    const bare = await project.bare("websocket.js");
    expect(bare.stdout, bare.stderr).toContain("Still here");
    const sent = server.take();

    expect((await project.record("websocket.js")).stdout).toBe(bare.stdout);
    expect(server.take()).toEqual(sent);
    project.takeEffects();

    expect((await project.succeed(["replay", "run"])).stdout).toBe(bare.stdout);
    expect([server.take(), project.takeEffects()]).toEqual([NOTHING, []]);
  },
);

test("a changed, missing or extra message diverges", async () => {
  const { project, server } = await open();
  await project.record("websocket.js", "text");
  server.take();
  for (const MESSAGES of ["Hello,changed", "Hello", "Hello,again,more"]) {
    const { code, stderr } = await project.retake(["replay", "run"], { MESSAGES });
    expect([code, stderr]).toEqual([3, expect.stringContaining("WebSocket /echo")]);
  }
  expect(server.take()).toEqual(NOTHING);
});

test("a fork at a changed message sends it on a new connection", async () => {
  const { project, server } = await open();
  await project.record("websocket.js", "text");
  server.take();
  const { stdout, stderr } = await project.succeed(["fork", "run", "--at", "divergence"], {
    MESSAGES: "Hello,changed",
  });
  expect(stdout).toContain('"Hello","changed",4000');
  expect(stderr).toContain("has not seen the earlier messages");
  expect(server.take()).toEqual({ connections: 1, messages: ["changed"] });
});

test("a killed run resumes without sending anything twice", async () => {
  const { project, server } = await open();
  await project.retake(["record", "--name", "run", "--", process.execPath, "websocket.js", "inTool"], {
    DIE_IN: "Second",
  });
  expect([server.take().messages, project.takeEffects()]).toEqual([
    ["Before", "First"],
    ["First", "Second"],
  ]);
  const { stdout } = await project.succeed(["resume", "run", "--rerun"]);
  expect(stdout).toContain('"Before","First","Second","After",1005');
  expect([server.take().messages, project.takeEffects()]).toEqual([["Second", "After"], ["Second"]]);
  expect((await project.succeed(["replay", "last"])).stdout).toBe(stdout);
});

test("a format 1 tape, which holds no messages, replays only with --run-tools", async () => {
  const { project, server } = await open();
  const command = writeFormat1Tape(project, "websocket", ["websocket.js", "subprotocol"]);
  expect([(await project.retake(["replay", ...command])).code, server.take()]).toEqual([4, NOTHING]);
  expect((await project.succeed(["replay", "--run-tools", ...command])).stdout).toContain('"one"');
});

test("a library run that returns while its socket is closing replays and forks", async () => {
  const { project, server } = await open();
  const { stdout, stderr } = await project.bare("websocket-library.js");
  expect(stdout, stderr).toBe("Hello 1000\nHello 1000\ndiverged\nOther 1000\n");
  expect(server.take()).toEqual({ connections: 2, messages: ["Hello", "Other"] });
});

test("credentials in a header, the query or a subprotocol stay off the tape", async () => {
  const { project } = await open();
  const keys = (word) =>
    ["a1", "b2", "c3.key.c3", "d4"].map((id) => `${word}${id}0123456789abcdef`).join(" ");
  project.write("keys.txt", keys("Recorded"));
  await project.record("credentials.js");
  expect(JSON.stringify(eventsOfOnlyRun(project))).not.toMatch(/Recorded|0123456789abcdef/);
  project.write("keys.txt", keys("Rotated"));
  await project.succeed(["replay", "run"]);
});

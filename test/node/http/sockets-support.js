import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { expect, onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { createProject } from "../../support/project.js";

/** The programs of test/programs/sockets in a project. `env` goes to every command, and may be added to. */
export function openProject(env = {}) {
  const project = createProject();
  project.copyProgram("sockets", ".");
  const retake = (args, extra) => project.retake(args, { env: { ...env, ...extra } });

  async function succeed(args, extra) {
    const result = await retake(args, extra);
    expect(result.code, result.stderr).toBe(0);
    return result;
  }

  return {
    ...project,
    env,
    retake,
    succeed,
    bare: (...args) => project.node(args, { env }),
    record: (...args) => succeed(["record", "--name", "run", "--", process.execPath, ...args]),

    /** Makes a certificate for 127.0.0.1 that the project's commands trust. */
    trustedCertificate() {
      const [key, cert] = [project.path("key.pem"), project.path("cert.pem")];
      const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test";
      const extra = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert];
      execFileSync("openssl", [...request.split(" "), ...extra], { stdio: "ignore" });
      env.NODE_EXTRA_CA_CERTS = cert;
      return { key: readFileSync(key), cert: readFileSync(cert) };
    },
  };
}

/**
 * A WebSocket server that lasts for one test, and calls `handle(socket, path)` for each connection. `seen` counts
 * the handshakes, and lists the text of each message. It refuses the path `/forbidden`.
 */
export async function serveSockets(handle, certificate) {
  const server = certificate ? https.createServer(certificate) : http.createServer();
  const seen = { connections: 0, messages: [] };
  const verifyClient = ({ req }) => ++seen.connections && req.url !== "/forbidden";
  new WebSocketServer({ server, verifyClient }).on("connection", (socket, { url }) => {
    onTestFinished(() => socket.terminate());
    socket.on("message", (data) => seen.messages.push(String(data.subarray(0, 4000))));
    handle(socket, url.split("?")[0]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return {
    url: `${certificate ? "wss" : "ws"}://127.0.0.1:${server.address().port}`,
    /** What the server has seen since the last call. */
    take: () => {
      const taken = { ...seen };
      Object.assign(seen, { connections: 0, messages: [] });
      return taken;
    },
  };
}

export const NOTHING = { connections: 0, messages: [] };

/** Writes what format 1 held of a program that only used such a connection. Returns the arguments to replay it. */
export function writeFormat1Tape(project, what, program) {
  const events = [
    {
      type: "header",
      format: "retake",
      version: 1,
      rules: { match: 1, clock: 1 },
      id: "mfnkcn5qkh3dewmp",
      tags: [],
      createdAt: "2026-01-01T00:00:00.000Z",
      command: ["node", ...program],
      gitCommit: null,
      name: null,
    },
    { type: "uncaptured", t: 1, what, target: new URL(project.env.SERVER).host },
    { type: "run.end", t: 2, status: "completed", exitCode: 0 },
  ];
  project.write("old.retake", events.map((event) => `${JSON.stringify(event)}\n`).join(""));
  return ["old.retake", "--", process.execPath, ...program];
}

import { describe, expect, test } from "vitest";
import { pythonOf } from "../../support/python.js";
import { serve as servePlain } from "../../support/server.js";
import { identity, serve, temporaryFile, trusting } from "../proxy/support.js";
import { createPythonProject, NO_SANDBOX } from "./support.js";

const python = pythonOf("openai-agents");

describe.skipIf(!python)("Python's HTTP clients", () => {
  test("are recorded with their own roots, and refuse a server that they do not trust", async () => {
    const { retake, record } = await createPythonProject(() => "");
    let count = 0;
    const server = await serve("https", (_request, response) => response.end(`${++count}`));
    const recorded = await record(python, "clients.py", server.url, trusting().SSL_CERT_FILE);
    expect(recorded.stdout).toBe("1\n2\n3\n4\n5\n6\n7\n8\nSSLError\n");

    const replayed = await retake(["replay", "run"], NO_SANDBOX);
    expect(replayed.code, replayed.stderr).toBe(0);
    expect([replayed.stdout, count]).toEqual([recorded.stdout, 8]);
  });

  test("raise their own errors for a server that is down", async () => {
    const { project, retake, record } = await createPythonProject(() => "");
    const server = await servePlain(() => ({}));
    server.close();
    const args = ["clients.py", server.url, trusting().SSL_CERT_FILE];
    const plain = await project.start(python, args).done;
    expect(plain.stdout).toContain("ConnectError");
    expect((await record(python, ...args)).stdout).toBe(plain.stdout);
    expect(await retake(["replay", "run"], NO_SANDBOX)).toMatchObject({ code: 0, stdout: plain.stdout });
  });

  test("send nothing to an untrusted server where truststore checks after the handshake, as on macOS", async () => {
    const { retake } = await createPythonProject(() => "");
    let count = 0;
    const server = await serve("https", (_request, response) => response.end(`${++count}`));
    const { stderr } = await retake(["record", "--", python, "as_on_macos.py", server.url]);
    expect([count, stderr]).toEqual([0, expect.stringContaining("httpx2.")]);
  });

  test("show their own certificate to a server that asks for one", async () => {
    const { record } = await createPythonProject(() => "");
    const answer = ({ socket }, response) => response.end(`${socket.getPeerCertificate().subjectaltname}`);
    const server = await serve("https", answer, { requestCert: true, rejectUnauthorized: false });
    const own = temporaryFile(`${identity.cert}\n${identity.key}`);
    const recorded = await record(python, "clients.py", server.url, trusting().SSL_CERT_FILE, own);
    expect(recorded.stdout).toBe("IP Address:127.0.0.1\n");
    expect(recorded.stderr).toContain(`socket to ${server.host}`);
  });
});

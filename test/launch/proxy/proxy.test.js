import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import http2 from "node:http2";
import net from "node:net";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { Run } from "../../../src/engine/run.ts";
import { Authority } from "../../../src/launch/proxy/authority.ts";
import { withoutProxy } from "../../../src/launch/proxy/env.ts";
import { openProxy } from "../../../src/launch/proxy/proxy.ts";
import { splice } from "../../../src/launch/sandbox/relay.ts";
import { systemClock } from "../../../src/node/system-clock.ts";
import { CHAT, identity, run, serve, temporaryFile, trusting } from "./support.js";

/** A proxy for a recording in this process. `steps` gains each call, and how it ended. */
function recording(env = trusting(), options = {}) {
  const steps = [];
  const observe = (step) => (delivery) => {
    if (delivery.type === "end") steps.push({ ...step.call, outcome: delivery.outcome });
  };
  const { root } = new Run({ clock: systemClock, env: {}, observe });
  const blocked = vi.spyOn(root, "blocked");
  const proxy = openProxy({ scope: () => root, env, cwd: "/", ...options });
  onTestFinished(proxy.close);
  return {
    proxy,
    steps,
    root,
    tunnelled: () => blocked.mock.calls.flatMap(([{ what, target }]) => (what === "tunnel" ? target : [])),
    curl: (...args) => run("curl", ["-sS", ...args], proxy.env),
  };
}

/** A TLS connection through the proxy, for Node's clients, which do not read its variables. */
async function connectThrough({ env }, host, options) {
  const { port, username, password } = new URL(env.HTTPS_PROXY);
  const socket = net.connect(port, "127.0.0.1");
  socket.write(
    `CONNECT ${host} HTTP/1.1\r\nProxy-Authorization: Basic ${btoa(`${username}:${password}`)}\r\n\r\n`,
  );
  await once(socket, "data");
  return tls.connect({ socket, host: "127.0.0.1", ca: readFileSync(env.SSL_CERT_FILE), ...options });
}

function warnings() {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  return () => write.mock.calls.join("");
}

describe("a model call", () => {
  test.each(["http", "https", "h2"])(
    "over %s looks the same to both sides as without the proxy",
    async (kind) => {
      const reply = gzipSync("hello");
      const { url, requests } = await serve(kind, (_request, response) => {
        response.sendDate = false;
        const headers = {
          "Content-Encoding": "gzip",
          "Set-Cookie": ["a=1", "b=2"],
          "Content-Length": reply.length,
        };
        response.writeHead(201, headers).end(reply);
      });
      const body = ["-H", "Content-Encoding: gzip", "--data-binary", `@${temporaryFile(gzipSync("{}"))}`];
      const args = [
        "-i",
        "--suppress-connect-headers",
        "-H",
        "X-One: 1",
        "-H",
        "X-One: 2",
        ...body,
        `${url}${CHAT}?a=%7e`,
      ];
      const { curl, steps } = recording();
      const answers = [await run("curl", ["-sS", ...args], trusting()), await curl(...args)];

      const [direct, proxied] = requests.map(
        ({ url, httpVersion, headers: { connection: _, ...headers }, body }) => ({
          url,
          httpVersion,
          headers,
          body,
        }),
      );
      expect(proxied).toEqual(direct);
      const [before, after] = answers.map(({ stdout }) =>
        stdout.replace(/^(Connection|Keep-Alive):.*\r\n/gm, ""),
      );
      expect(after).toBe(before);
      expect(steps).toMatchObject([{ kind: "http", url: `${url}${CHAT}?a=%7e`, outcome: "ok" }]);
    },
  );

  test("from Python passes its strict checks of the certificate", async () => {
    const { url } = await serve("https");
    const { proxy, steps } = recording();
    const program = `import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("${url}${CHAT}", b"{}", context=context).read())`;
    expect(await run("python3", ["-c", program], proxy.env)).toMatchObject({ stdout: "b'hello'\n" });
    expect(steps).toHaveLength(1);
  });

  test("over HTTP/2 is streamed as it arrives, with its trailers", async () => {
    let finish;
    const { url, host } = await serve("h2", (_request, response) => {
      response.write("first");
      response.addTrailers({ "grpc-status": "0" });
      finish = () => response.end("last");
    });
    const socket = await connectThrough(recording().proxy, host, { ALPNProtocols: ["h2"] });
    const session = http2.connect(url, { createConnection: () => socket }).on("error", () => {});
    const stream = session.request({ ":method": "POST", ":path": CHAT, te: "trailers" }).end("{}");
    expect(String(await once(stream, "data"))).toBe("first");
    finish();
    expect(await once(stream, "trailers")).toMatchObject({ 0: { "grpc-status": "0" } });
  });

  test("over a WebSocket is a step", async () => {
    const { server, host } = await serve("https");
    new WebSocketServer({ server }).on("connection", (peer) =>
      peer.on("message", (text) => peer.send(`${text}!`)),
    );
    const { proxy, steps } = recording();
    const socket = await connectThrough(proxy, host);
    const client = new WebSocket(`wss://${host}/v1/realtime`, { createConnection: () => socket });
    await once(client, "open");
    client.send("hi");
    expect(String((await once(client, "message"))[0])).toBe("hi!");
    client.close(1000);
    expect((await once(client, "close"))[0]).toBe(1000);
    expect(steps).toMatchObject([{ kind: "websocket", name: `wss://${host}/v1/realtime`, outcome: "ok" }]);
  });

  test.each(["https", "h2"])("over %s that the server breaks off is broken off", async (kind) => {
    const server = await serve(kind, (_request, response) =>
      response.write("half", () => setImmediate(server.close)),
    );
    const { curl, steps } = recording();
    const { code } = await curl("-d", "{}", server.url + CHAT);
    expect([18, 56, 92]).toContain(code);
    expect(steps).toMatchObject([{ outcome: "error" }]);
  });

  test.each(["http", "https"])(
    "to a closed %s port gets no made-up status, and is a failed step",
    async (kind) => {
      const { url, close } = await serve(kind);
      close();
      const { curl, steps } = recording();
      expect(await curl("-w", "%{http_code}", "-d", "{}", url + CHAT)).toMatchObject({ stdout: "000" });
      expect(steps).toMatchObject([{ outcome: "error" }]);
    },
  );

  test.each(["http", "https", "h2"])(
    "over %s whose client is killed is cancelled at the server",
    async (kind) => {
      const { url, requests } = await serve(kind, (_request, response) => response.write("first"));
      const { proxy, steps } = recording();
      const curl = spawn("curl", ["-sN", "-d", "{}", url + CHAT], {
        env: { PATH: process.env.PATH, ...proxy.env },
      });
      await once(curl.stdout, "data");
      const closed = new Promise((resolve) => requests[0].socket.once("close", resolve));
      curl.kill("SIGKILL");
      await closed;
      expect(steps).toMatchObject([{ outcome: "cancelled" }]);
    },
  );

  test("that offers an upgrade to HTTP/2 keeps its body", async () => {
    const { url, requests } = await serve("http");
    const { curl, steps } = recording();
    expect(await curl("--http2", "-d", "{}", url + CHAT)).toMatchObject({ stdout: "hello" });
    expect([String(requests[0].body), steps.length]).toEqual(["{}", 1]);
  });
});

describe("a server with a bad certificate", () => {
  test.each([
    ["from another authority", () => new Authority().identityOf("127.0.0.1"), 60],
    ["that is no certificate for its name", () => identity, 60, "localhost"],
  ])("%s is refused by the client itself", async (_title, options, code, name = "127.0.0.1") => {
    const { url, requests } = await serve("https", undefined, options());
    const address = url.replace("127.0.0.1", name) + CHAT;
    const said = warnings();
    const { curl } = recording(trusting(), { command: ["curl", address] });
    expect(await curl("-d", "{}", address)).toMatchObject({ code });
    expect(requests).toEqual([]);
    expect(said()).toContain("its certificate is not trusted");
  });

  test("gets no request from an adopted client, unless that client checks nothing", async () => {
    const { server, url, requests } = await serve("https");
    const { proxy, root } = recording({});
    warnings();
    async function ask(trust) {
      const client = { host: "127.0.0.1", port: server.address().port, scope: () => root, ...trust };
      const front = net.createServer((socket) => proxy.adopt(socket, client)).listen(0, "127.0.0.1");
      await once(front, "listening");
      const route = ["--connect-to", `::127.0.0.1:${front.address().port}`];
      const { stdout } = await run("curl", ["-s", "--cacert", temporaryFile(proxy.root()), ...route, url]);
      front.close();
      return stdout;
    }
    expect([await ask({}), requests.length]).toEqual(["", 0]);
    expect(await ask({ rejectUnauthorized: false })).toBe("hello");
  });
});

describe("other traffic", () => {
  test.each(["http", "https"])("over %s is noted by host, and is no step", async (kind) => {
    const archive = "x".repeat(5_000_000);
    const { url, host } = await serve(kind, (_request, response) => response.end(archive));
    const { curl, steps, tunnelled } = recording();
    expect((await curl(`${url}/package.tgz`)).stdout).toHaveLength(archive.length);
    expect([steps, tunnelled()]).toEqual([[], [host]]);
  });

  test.each(["TLSv1.2", "TLSv1.3"])(
    "with mutual %s reaches its server with the client's certificate",
    async (maxVersion) => {
      const answer = ({ socket }, response) => response.end(socket.getPeerCertificate().subjectaltname);
      const { url } = await serve("https", answer, {
        requestCert: true,
        rejectUnauthorized: false,
        maxVersion,
      });
      const certificate = temporaryFile(identity.cert + identity.key);
      expect(await recording().curl("--cert", certificate, url)).toMatchObject({
        stdout: "IP Address:127.0.0.1",
      });
    },
  );

  test("from git is trusted, and answers the challenge for the credential", async () => {
    const { url } = await serve("https", ({ url }, response) =>
      url.includes("info/refs")
        ? response.end(`${"a".repeat(40)}\trefs/heads/main\n`)
        : response.writeHead(404).end(),
    );
    const { stdout, stderr } = await run("git", ["ls-remote", `${url}/repo`], recording().proxy.env);
    expect(stdout, stderr).toContain("refs/heads/main");
  });

  test("to loopback is not opened once the model has been called", async () => {
    const [model, other] = [await serve("https"), await serve("https")];
    const { curl } = recording();
    await curl("-d", "{}", model.url + CHAT);
    expect(await curl("--cacert", trusting().SSL_CERT_FILE, other.url)).toMatchObject({ stdout: "hello" });
  });

  test("from a client with roots of its own is passed on unread from its second try", async () => {
    const { url } = await serve("https");
    const said = warnings();
    const { curl } = recording();
    const args = ["--cacert", trusting().SSL_CERT_FILE, url];
    expect([(await curl(...args)).code, (await curl(...args)).stdout]).toEqual([60, "hello"]);
    expect(said()).toContain("roots of its own");
  });
});

describe("the user's own proxy", () => {
  /** It leads every tunnel to `target`, whichever host was asked for. */
  async function userProxy(target) {
    const proxy = await serve("http", (_request, response) => response.end("forwarded"));
    proxy.server.on("connect", (request, socket) => {
      proxy.requests.push(request);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(socket, net.connect(target.server.address().port, "127.0.0.1"));
    });
    return proxy;
  }

  test("is used with its credentials, for tunnels and for plain requests", async () => {
    const model = await serve("https");
    const { host, requests } = await userProxy(model);
    const { curl, steps } = recording({ ...trusting(), ALL_PROXY: `me:p%40ss@${host}` });
    expect(await curl("-d", "{}", model.url + CHAT)).toMatchObject({ stdout: "hello" });
    expect(await curl("-d", "{}", `http://${model.host}${CHAT}`)).toMatchObject({ stdout: "forwarded" });
    expect(
      new Set(requests.map(({ url, headers }) => `${url} ${atob(headers["proxy-authorization"].slice(6))}`)),
    ).toEqual(new Set([`${model.host} me:p@ss`, `http://${model.host}${CHAT} me:p@ss`]));
    expect(model.requests[0].headers).not.toHaveProperty("proxy-authorization");
    expect(steps).toHaveLength(2);
  });

  test("is not asked for a tunnel that the run blocks, which gets a status that is not retried", async () => {
    const { url, requests } = await userProxy(await serve("https"));
    const { curl, root } = recording({ https_proxy: url });
    root.blocked.mockReturnValue(true);
    const { stdout } = await curl("-w", "%{http_connect}", "https://registry.test:443");
    expect([stdout, requests]).toEqual(["403", []]);
  });

  test("carries an unknown host's TLS unread", async () => {
    const target = await serve("https");
    const { url } = await userProxy(target);
    const { proxy, tunnelled } = recording({ ...trusting(), https_proxy: url });
    const socket = await connectThrough(proxy, "registry.test:443");
    await once(socket, "secureConnect");
    expect(socket.getPeerX509Certificate().toString()).toBe(identity.cert);
    expect(tunnelled()).toEqual(["registry.test:443"]);
    socket.destroy();
  });

  test("may speak SOCKS", async () => {
    const model = await serve("https");
    const socks = net.createServer(async (socket) => {
      await once(socket, "data");
      socket.write(Buffer.of(5, 0));
      const [request] = await once(socket, "data");
      socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
      splice(socket, net.connect(request.readUInt16BE(8), "127.0.0.1"));
    });
    await once(socks.listen(0, "127.0.0.1"), "listening");
    const used = once(socks, "connection");
    const { curl } = recording({ ...trusting(), all_proxy: `socks5h://127.0.0.1:${socks.address().port}` });
    expect(await curl("-d", "{}", model.url + CHAT)).toMatchObject({ stdout: "hello" });
    await used;
    socks.close();
  });

  test("is passed by for a host in NO_PROXY, which is still recorded", async () => {
    const model = await serve("http");
    const { url, requests } = await userProxy(model);
    const { curl, steps } = recording({ http_proxy: url, NO_PROXY: "127.0.0.0/8" });
    expect(await curl("-d", "{}", model.url + CHAT)).toMatchObject({ stdout: "hello" });
    expect([requests.length, steps.length]).toEqual([0, 1]);
  });
});

describe("the proxy", () => {
  test("refuses a client with no credential, or with that of a program that has ended", async () => {
    const { url, requests } = await serve("http");
    const { proxy, curl } = recording();
    const status = ["-w", "%{http_code} %{http_connect}", url];
    const anonymous = ["-x", new URL(proxy.env.HTTP_PROXY).host];
    expect((await curl(...anonymous, ...status)).stdout).toBe("407 000");
    expect((await curl(...anonymous, "--proxytunnel", ...status)).stdout).toBe("000 407");
    proxy.close();
    expect((await curl(...status)).stdout).toBe("407 000");
    expect(requests).toEqual([]);
  });

  test("still passes on, unrecorded, what a process that a recorded program left behind asks", async () => {
    let finish;
    const download = await serve("http", (_request, response) => {
      finish = () => response.end("whole");
    });
    const model = await serve("https");
    const { proxy, curl, steps } = recording(trusting(), { servesLeftovers: true });
    const begun = curl(download.url);
    await vi.waitUntil(() => finish, { timeout: 10_000, interval: 5 });
    proxy.close();
    finish();
    const answers = [await begun, await curl("-d", "{}", model.url + CHAT)];
    expect([answers.map(({ stdout }) => stdout), steps]).toEqual([["whole", "hello"], []]);
  });

  test("gives all programs one port and one set of files, which hold no key", () => {
    const [one, other] = [recording({}).proxy.env, recording({}).proxy.env];
    expect(one.HTTPS_PROXY).not.toBe(other.HTTPS_PROXY);
    expect([new URL(one.HTTPS_PROXY).host, one.SSL_CERT_FILE]).toEqual([
      new URL(other.HTTPS_PROXY).host,
      other.SSL_CERT_FILE,
    ]);
    const files = readdirSync(dirname(one.SSL_CERT_FILE), { recursive: true, withFileTypes: true });
    const texts = files
      .filter((file) => file.isFile())
      .map((file) => readFileSync(join(file.parentPath, file.name)));
    expect(texts.join("")).not.toContain("PRIVATE KEY");
  });

  test("can be taken out of an environment again", () => {
    const own = {
      HTTPS_PROXY: "http://127.0.0.1:1",
      NO_PROXY: "a.test",
      OLLAMA_HOST: "127.0.0.1:2",
      ...trusting(),
    };
    expect(withoutProxy(recording(own, { redirectsBaseUrls: true }).proxy.env)).toEqual(own);
  });

  test.each([[["--noproxy", "*"]], [[]], [["--proxytunnel"]]])(
    "takes a redirected base URL from curl %j, and sets no other",
    async (flags) => {
      const { url, host, requests } = await serve("https");
      const { proxy, curl, steps } = recording(
        { ...trusting(), OPENAI_BASE_URL: `${url}/v1` },
        { redirectsBaseUrls: true },
      );
      expect(await curl(...flags, `${proxy.env.OPENAI_BASE_URL}/files`)).toMatchObject({ stdout: "hello" });
      expect(requests).toMatchObject([{ url: "/v1/files", headers: { host } }]);
      expect(steps).toMatchObject([{ url: `${url}/v1/files` }]);
      expect(proxy.env).not.toHaveProperty("ANTHROPIC_BASE_URL");
      expect(new URL(proxy.env.OPENAI_BASE_URL).pathname).toBe("/v1");
    },
  );

  test.runIf(process.platform === "linux")(
    "refuses a process outside its tree at a redirected base URL",
    async () => {
      const { url, requests } = await serve("https");
      const { proxy } = recording({ ...trusting(), OPENAI_BASE_URL: url }, { redirectsBaseUrls: true });
      // The shell ends at once, so curl has another parent by the time that it connects.
      const line = `(sleep 0.2; exec curl -s --noproxy '*' -w '%{http_code}' ${proxy.env.OPENAI_BASE_URL}) &`;
      const stranger = spawn("sh", ["-c", line]);
      expect([await text(stranger.stdout), requests]).toEqual(["407", []]);
    },
  );
});

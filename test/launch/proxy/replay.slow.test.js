import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Authority } from "../../../src/launch/proxy/authority.ts";
import { createProject, ROOT } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { CHAT, serve, trusting } from "./support.js";

const ask = (url, text = "hi") =>
  `curl -sSi --suppress-connect-headers -d '{"model":"m","messages":[{"role":"user","content":"${text}"}]}' ${url}${CHAT}`;

function answer(_request, response) {
  const message = { role: "assistant", content: randomUUID() };
  const body = JSON.stringify({ object: "chat.completion", choices: [{ message }] });
  response.writeHead(200, { "content-type": "application/json", "content-length": body.length }).end(body);
}

describe.skipIf(!hasSandbox)("curl", () => {
  test("replays TLS, HTTP/2, failed connections and its environment, with no trace of the credential", async () => {
    const [first, second, closed] = [
      await serve("https", answer),
      await serve("h2", answer),
      await serve("https"),
    ];
    closed.close();
    const untrusted = await serve("https", answer, new Authority().identityOf("127.0.0.1"));
    const script = (text) =>
      `${ask(first.url, text)}; ${ask(closed.url)}; echo "exit $?"; ${ask(untrusted.url)}; echo "exit $?"; ${ask(second.url)}; env | grep -iE '^(https?_proxy|ssl_)' | sort`;
    const project = createProject();
    const env = trusting();
    const recorded = await project.retake(["record", "--name", "run", "--", "sh", "-c", script()], { env });
    expect(recorded.stdout, recorded.stderr).toMatch(/HTTP\/1.1 200.*exit 52.*exit 60.*HTTP\/2 200/s);
    expect(recorded.stderr).not.toContain("not captured");

    await project.retake(["export", "run", "-o", "run.retake"]);
    const tape = readFileSync(project.path("run.retake"), "utf8");
    const [, credential] = /retake:(\w+)@/.exec(recorded.stdout);
    expect(tape).toContain("HTTPS_PROXY=");
    expect(tape).not.toContain(credential);

    const replayed = await project.retake(["replay", "run"], { env });
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(first.requests.length + second.requests.length).toBe(2);
    expect((await project.retake(["replay", "run", "--", "sh", "-c", script("bye")], { env })).code).toBe(3);
  });

  test("finds no other host in a replay but a server of its own, and finds it from a fork's cut on", async () => {
    const [model, registry] = [await serve("https", answer), await serve("http")];
    const project = createProject({
      "server.py": `import http.server, subprocess, threading
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(["curl", "-s", f"http://127.0.0.1:{server.server_port}/page.txt"])`,
      "page.txt": "own page\n",
      "agent.sh": `curl -s ${registry.url}/early >&2; ${ask(model.url)}; python3 -I server.py; curl -s ${registry.url}/late >&2; true`,
    });
    const retake = (...args) => project.retake(args, { env: trusting() });
    const asked = () => registry.requests.splice(0).map(({ url }) => url);
    const recorded = await retake("record", "--name", "run", "--", "sh", "agent.sh");
    expect([recorded.stdout, asked()]).toEqual([expect.stringContaining("own page"), ["/early", "/late"]]);

    const replayed = await retake("replay", "run", "--report", "report.json");
    expect([replayed.code, replayed.stdout, asked()], replayed.stderr).toEqual([0, recorded.stdout, []]);
    expect(JSON.parse(readFileSync(project.path("report.json"))).allowed).toMatchObject([
      { reason: "tunnel", message: expect.stringContaining(registry.host) },
    ]);

    const forked = await retake("fork", "run", "--at", "1");
    expect([forked.code, model.requests.length, asked()], forked.stderr).toEqual([0, 2, ["/late"]]);
  });
});

test.each([
  ["--cacert", () => ["--cacert", trusting().SSL_CERT_FILE]],
  ["-k", () => ["-sk"]],
])("curl %s records and replays a server with a private certificate", async (_, options) => {
  const { url, requests } = await serve("https", answer);
  const project = createProject();
  const recorded = await project.retake(["record", "--", "curl", ...options(), "-d", "{}", url + CHAT]);
  const replayed = await project.retake(["replay", "last", "--run-tools"]);
  expect([replayed.code, replayed.stdout, requests.length], replayed.stderr).toEqual([0, recorded.stdout, 1]);
});

test("a tape that 0.1.0 recorded with --proxy replays with the base URL that it was given then", async () => {
  const tape = join(ROOT, "test/fixtures/proxy/format-1.retake");
  const command = `curl -s -d '{"model":"gpt-4o","messages":[]}' "$OPENAI_BASE_URL/chat/completions"`;
  const replayed = await createProject().retake(["replay", tape, "--run-tools", "--", "sh", "-c", command]);
  expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("Shelf 4") });
});

test("a run with --proxy replays without the variable that was redirected", async () => {
  const { url } = await serve("http", answer);
  const project = createProject();
  const command = ["sh", "-c", `${ask("$OLLAMA_HOST")} --noproxy '*'`];
  const recorded = await project.retake(["record", "--proxy", "--", ...command], {
    env: { OLLAMA_HOST: url },
  });
  const replayed = await project.retake(["replay", "last", "--run-tools"]);
  expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test.each([
  [["--", "no-such-command"], {}, "there is no such command"],
  [["--", "true"], { OPENAI_BASE_URL: "api.example" }, "OPENAI_BASE_URL is not an HTTP URL"],
  [["--policy", "policy.js", "--", "true"], {}, "A policy cannot"],
])("record --proxy %j is bad usage", async (args, env, message) => {
  const { code, stderr } = await createProject().retake(["record", "--proxy", ...args], { env });
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

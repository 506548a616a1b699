import { randomUUID } from "node:crypto";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { eventsOfOnlyRun } from "../../frameworks/support.js";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";

function openProject() {
  const project = createProject();
  project.copyProgram("http", ".");
  return project;
}

async function serveEveryKind() {
  const server = await serve(async ({ url, body }, response) => {
    response.setHeader("x-served", url).setHeader("content-type", "text/plain");
    if (url === "/missing") return response.writeHead(404).end("Not here");
    if (url === "/zipped") return response.setHeader("content-encoding", "gzip").end(gzipSync("Unzipped"));
    if (url === "/broken" || url === "/endless") {
      response.write("Some", () => url === "/broken" && response.socket.end());
      return response;
    }
    if (url === "/late") await new Promise((resolve) => setTimeout(resolve, 150));
    return response.end(`${url} got ${body}`);
  });
  const closed = await serve(() => {});
  closed.close();
  return { server, env: { SERVER: server.url, CLOSED: closed.url } };
}

const sorted = (text) => text.split("\n").sort();

test.each(["http", "axios", "undiciRequest", "undiciFetch"])(
  "%s behaves as without Retake while recorded, and replays offline",
  async (client) => {
    const project = openProject();
    const { server, env } = await serveEveryKind();
    const sent = () =>
      server.requests
        .splice(0)
        .map(({ method, url, headers, body }) =>
          JSON.stringify([url, method, Object.entries(headers).sort(), body]),
        )
        .sort();

    const plain = await project.node(["clients.js", client], { env });
    expect(plain.stdout, plain.stderr).toContain("first chunk Some");
    const sentPlainly = sent();
    const recorded = await project.retake(["record", "--", process.execPath, "clients.js", client], { env });
    expect(sorted(recorded.stdout), recorded.stderr).toEqual(sorted(plain.stdout));
    expect(sent()).toEqual(sentPlainly);

    const { steps } = await project.json(["show", "last"]);
    expect(steps.map(({ status }) => status).slice(0, 8)).toEqual([
      "ok",
      "ok",
      "error",
      "ok",
      "error",
      "error",
      "ok",
      "ok",
    ]);

    const replayed = await project.retake(["replay", "last"], { env });
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(replayed.stdout).toBe(recorded.stdout);
    const edited = await project.retake(["replay", "last"], { env: { ...env, NOTE: "goodbye" } });
    expect(edited.code, edited.stderr).toBe(3);
    expect(sent()).toEqual([]);
  },
);

test("a model called through axios is a model step, whose key is not stored and which a fork can patch", async () => {
  const project = openProject();
  const model = await serveModel(({ model }) => `${model} says ${randomUUID()}`);
  const { env } = model;
  const recorded = await project.retake(
    ["record", "--name", "run", "--", process.execPath, "axios-agent.js"],
    { env },
  );
  const { steps } = await project.json(["show", "run"]);
  expect(steps).toMatchObject([{ kind: "http" }, { kind: "model", text: recorded.stdout.trim() }]);

  const tape = JSON.stringify(eventsOfOnlyRun(project));
  expect(tape).toContain("Shelf 4");
  expect(tape).not.toContain(env.OPENAI_API_KEY);

  expect(await project.retake(["replay", "run"], { env })).toMatchObject({
    code: 0,
    stdout: recorded.stdout,
  });
  const forked = await project.retake(["fork", "run", "--at", "2", "--model", "gpt-4o-mini"], { env });
  expect(forked.stdout, forked.stderr).toContain("gpt-4o-mini says");
  expect(model.requests).toHaveLength(3);
});

test("a fetch that was captured before Retake loaded is recorded and replayed", async () => {
  const project = openProject();
  const model = await serveModel(() => "Good morning");
  const { code, stdout, stderr } = await project.node(["captured-in-library.js"], { env: model.env });
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "Good morning\n" });
  expect(model.requests).toHaveLength(1);
});

test("a request goes out through the program's own agent, whatever its class", async () => {
  const project = openProject();
  const server = await serve((_request, response) =>
    response.setHeader("set-cookie", ["a=1", "b=2"]).end(randomUUID()),
  );
  const env = { SERVER: server.url };
  const recorded = await project.retake(["record", "--", process.execPath, "own-agent.js"], { env });
  expect(recorded.stdout, recorded.stderr).toMatch(/^2 [\w-]{36}\n$/);
  expect(await project.retake(["replay", "last"], { env })).toMatchObject({
    code: 0,
    stdout: recorded.stdout,
  });
  expect(server.requests).toHaveLength(1);
});

test("an installed undici is captured where Node's own copy was loaded first", async () => {
  const server = await serve(() => ({}));
  const project = createProject({
    "agent.js": `
      new Headers();
      const { request } = await import("undici");
      await (await request("${server.url}")).body.text();`,
  });
  await project.retake(["record", "--", process.execPath, "agent.js"]);
  expect((await project.json(["show", "last"])).steps).toMatchObject([{ kind: "http", status: "ok" }]);
});

test("what a program does on its socket's timeout is part of the run", async () => {
  const server = await serve(() => {});
  const project = createProject({
    "agent.js": `
      import http from "node:http";
      const request = http.request("${server.url}", { method: "POST" });
      request.on("error", () => console.log("Gave up"));
      request.setTimeout(50, () => request.destroy()).write("Unfinished");`,
  });
  await project.retake(["record", "--", process.execPath, "agent.js"]);
  const replayed = await project.retake(["replay", "last"]);
  expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: "Gave up\n" });
});

import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { modelStep, storeRun, textMessage } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";
import { stockAgent } from "../support/stock-agent.js";
import { serveUi } from "../support/ui.js";

/** `fetch` will not send a Host of the caller's choosing. The connection always goes to the test's own server. */
function ask(ui, method, path, headers = {}) {
  return new Promise((resolve, reject) => {
    const onResponse = async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, body: await text(response) });
    request(ui.url + path, { method, headers }, onResponse)
      .on("error", reject)
      .end();
  });
}

const bearer = (token) => ({ Authorization: `Bearer ${token}` });

async function serveOneRun() {
  const project = createProject();
  storeRun(
    project.store,
    { id: "one" },
    modelStep(1, { messages: [textMessage("user", "private words")], reply: "ok" }),
  );
  const ui = await serveUi(project);
  const { paths } = await ui.get("/openapi.json");
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [
      method.toUpperCase(),
      path.replace("{id}", "one").replace(/\{\w+\}/g, "1"),
    ]),
  );
  return { project, ui, routes };
}

test("every route refuses another host name, origin or site", async () => {
  const { ui, routes } = await serveOneRun();
  const strangers = [
    { Host: "elsewhere.test" },
    { Host: "127.0.0.1.elsewhere.test" },
    { Origin: "http://elsewhere.test" },
    { Origin: "http://127.0.0.1:1" },
    { Origin: "null" },
    { "Sec-Fetch-Site": "cross-site" },
    { "Sec-Fetch-Site": "same-site" },
  ];
  expect(routes.length).toBeGreaterThan(15);
  for (const [method, path] of [...routes, ["GET", "/"], ["OPTIONS", "/v1/traces"]]) {
    for (const stranger of strangers) {
      const { status, headers } = await ask(ui, method, path, { ...stranger, ...bearer(ui.token) });
      expect({ method, path, stranger, status }).toEqual({ method, path, stranger, status: 403 });
      expect(headers["access-control-allow-origin"]).toBeUndefined();
    }
  }

  const own = await ask(ui, "GET", "/api/runs/one/steps/1", {
    ...bearer(ui.token),
    Host: "localhost:9000",
    Origin: "http://localhost:9000",
  });
  expect(own.body).toContain("private words");
  const link = { "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document" };
  expect((await ask(ui, "GET", "/runs/one", link)).status).toBe(200);
  expect((await ask(ui, "GET", "/api/runs/one", link)).status).toBe(403);
});

test("every reply has a strict content security policy", async () => {
  const { ui } = await serveOneRun();
  for (const path of [
    "/",
    "/app.js",
    "/api/runs/one",
    "/api/runs/one/export?format=html",
    "/api/runs/none",
    "/nothing",
  ]) {
    const { headers } = await ask(ui, "GET", path, bearer(ui.token));
    expect(headers["content-security-policy"], path).toMatch(/^default-src 'none'; script-src 'self';/);
    expect(headers["content-security-policy"]).not.toMatch(/unsafe|https?:|\*/);
    expect(headers["x-content-type-options"]).toBe("nosniff");
  }
});

test("every route of the API needs the token of this start", async () => {
  const { project, ui, routes } = await serveOneRun();
  const otherStart = await serveUi(project);
  const guarded = routes.filter(([, path]) => !["/v1/traces", "/v1/logs"].includes(path));
  for (const [method, path] of [...guarded, ["GET", "/%61pi/runs"], ["GET", "/v1/%2e%2e/api/runs"]]) {
    for (const headers of [{}, bearer(otherStart.token)]) {
      const { status, body } = await ask(ui, method, path, headers);
      expect([path, status, JSON.parse(body).error.code]).toEqual([path, 401, "bad_token"]);
    }
  }
  expect(JSON.stringify([await ask(ui, "GET", "/"), await ui.get("/session")])).not.toContain(ui.token);
  for (const type of ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"]) {
    expect((await ask(ui, "POST", "/v1/traces", { "Content-Type": type })).status).toBe(415);
  }
});

test("the API executes only what was recorded here", async () => {
  const { project, model, record } = await stockAgent();
  const id = await record();
  await project.retake(["export", id, "-o", "outside.retake"]);
  storeRun(project.store, { id: "foreign", command: ["node", "agent.js"] }, [
    { type: "step.start", n: 1, kind: "tool", name: "stock", args: {} },
    { type: "step.end", n: 1, outcome: "ok", result: 3 },
  ]);
  const ui = await serveUi(project, { env: model.env });
  const calls = model.requests.length;
  const statusOf = async (path, body) => (await ui.send("POST", path, body)).status;

  expect(await statusOf(`/runs/${id}/forks`, { at: 1, live: true, command: ["node", "agent.js"] })).toBe(400);
  expect(await statusOf(`/runs/${id}/replays`, { cwd: project.dir })).toBe(400);
  expect(await statusOf(`/runs/${id}/forks`, { at: 1 })).toBe(400);
  expect(await statusOf("/runs/foreign/forks", { at: 1, live: true })).toBe(409);
  expect((await ui.get("/runs/foreign")).command).toBeNull();
  for (const path of ["outside.retake", project.path("outside.retake"), `../runs/${id}`].map(
    encodeURIComponent,
  )) {
    expect(await statusOf(`/runs/${path}/replays`, {})).toBe(404);
    expect((await ui.request(`/runs/${path}`)).status).toBe(404);
  }
  expect(await statusOf("/imports?name=outside.retake", "")).toBe(400);
  expect(model.requests).toHaveLength(calls);
});

test("a taken or impossible port gets a clear message", async () => {
  const { port } = new URL((await serve(() => ({}))).url);
  const project = createProject();
  const taken = await project.retake(["ui", "--port", port]);
  expect(taken).toMatchObject({ code: 2, stdout: "" });
  expect(taken.stderr).toMatch(new RegExp(`Port ${port} is already in use\nChoose another with --port`));
  const impossible = await project.retake(["ui", "--port", "70000"]);
  expect([impossible.code, impossible.stderr]).toEqual([2, expect.stringContaining("0 to 65535")]);
});

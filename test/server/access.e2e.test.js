import { mkdtempSync, rmSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { openTeamDatabase } from "../../src/storage/sql/database.ts";
import { Keys } from "../../src/storage/sql/keys.ts";
import { message, modelStep, tapeOf } from "../storage/runs.js";
import { chatSpan, postSpans, startReplica, tracesBody } from "../support/team.js";

const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
const db = `sqlite:${join(dir, "team.db")}`;
const PRIVATE = "aubergine";
const TAPE = tapeOf({
  id: "ours",
  name: PRIVATE,
  events: [
    { type: "blob", t: 0, hash: "ab", data: Buffer.from(PRIVATE).toString("base64") },
    modelStep(1, { model: PRIVATE, messages: [message("user", PRIVATE)] }),
  ],
});
const PARAMETERS = { id: "ours", a: "ours", b: "ours", n: "1", index: "0", hash: "ab" };
const QUERIES = {
  "/api/search": `?text=${PRIVATE}`,
  "/api/runs/{id}/search": `?text=${PRIVATE}`,
  "/api/runs/{id}/folder": "?step=1",
  "/api/runs/{id}/file": "?path=a",
  "/api/file-diffs/{a}/{b}/file": "?path=a",
  "/api/stats": "?by=model",
  "/api/events": "?run=ours",
  "/api/tapes": "?run=ours",
  "/api/runs/{id}/export": "?format=tape",
};
const UNDESCRIBED = [
  "/",
  "/runs/ours",
  "/overview",
  "/app.js",
  "/app.css",
  "/icon.svg",
  "/metrics",
  "/elsewhere",
];

const OTHER_METRICS = [
  "retake_http_request_duration_seconds_count",
  "retake_transaction_retries_total",
  "retake_index_backlog_runs",
  "process_resident_memory_bytes",
  "process_cpu_seconds_total",
];

let server;
let database;
let keys;
const key = {};

const push = (replica, withKey, body = TAPE, headers = {}) =>
  replica.request("/api/tapes/ours/bytes?offset=0&checksum=0&stage=sealed", withKey, {
    method: "POST",
    body,
    headers,
  });
const signIn = (form, headers) =>
  server.request("/sign-in", null, { method: "POST", body: new URLSearchParams(form), headers });

async function startOwn(...args) {
  const replica = await startReplica(["--db", db, ...args]);
  onTestFinished(() => replica.stop());
  return replica;
}

beforeAll(async () => {
  database = await openTeamDatabase(db);
  keys = new Keys(database);
  const wanted = {
    write: ["shop", "write"],
    read: ["shop", "read"],
    revoked: ["shop", "write"],
    other: ["lab", "write"],
  };
  for (const [name, grant] of Object.entries(wanted)) key[name] = (await keys.create(...grant)).key;
  await keys.revoke(key.revoked);
  server = await startReplica(["--db", db]);
  expect((await push(server, key.write)).status).toBe(200);
});

afterAll(async () => {
  await server.stop();
  await database.close();
  rmSync(dir, { recursive: true });
});

/** The answers of every route that the server describes, and of its pages, by "METHOD /path". */
async function walk(withKey, methods = /./) {
  const { paths } = await (await server.request("/api/openapi.json", key.read)).json();
  const described = Object.entries(paths).flatMap(([path, byMethod]) =>
    Object.keys(byMethod).map((method) => [method, path]),
  );
  const answers = {};
  for (const [lower, path] of [
    ...described,
    ...UNDESCRIBED.map((path) => ["get", path]),
    ["post", "/sign-out"],
  ]) {
    const method = lower.toUpperCase();
    if (!methods.test(method)) continue;
    const url = path.replace(/\{(\w+)\}/g, (_, name) => PARAMETERS[name]) + (QUERIES[path] ?? "");
    const body = method === "POST" ? "{}" : undefined;
    const response = await server.request(url, withKey, {
      method,
      body,
      headers: { "Content-Type": "application/json" },
    });
    const isEndless = response.headers.get("Content-Type")?.includes("event-stream");
    answers[`${method} ${path}`] = {
      status: response.status,
      body: String(await (isEndless ? response.body.cancel() : response.text())),
    };
  }
  return answers;
}

test("with no key, a made-up one or a revoked one, every route but two is refused", async () => {
  for (const withKey of [null, `${key.write}0`, key.revoked]) {
    const answers = await walk(withKey);
    expect(Object.keys(answers).length).toBeGreaterThan(30);
    for (const [route, { status }] of Object.entries(answers)) expect(status, route).toBe(401);
  }
  for (const path of ["/healthz", "/sign-in"]) expect((await server.request(path)).status).toBe(200);
});

test("a read key can use exactly the routes that read", async () => {
  for (const [route, { status }] of Object.entries(await walk(key.read))) {
    if (route.startsWith("GET")) expect([401, 403, 500], route).not.toContain(status);
    else expect(status, route).toBe(route === "POST /sign-out" ? 204 : 403);
  }
});

test("a run does not exist for another project's key", async () => {
  const ours = await walk(key.write, /GET/);
  const revealing = Object.keys(ours).filter((route) => ours[route].body.includes(PRIVATE));
  expect(revealing).toEqual(
    expect.arrayContaining(["GET /api/search", "GET /api/stats", "GET /api/tapes/{id}/bytes"]),
  );

  for (const [route, { status, body }] of Object.entries(await walk(key.other))) {
    expect(body, route).not.toContain(PRIVATE);
    if (/^GET \/api\/(runs\/|tapes|diffs|file-diffs|events)|^DELETE \/api\/tapes/.test(route))
      expect(status, route).toBe(404);
  }
  expect((await push(server, key.other, tapeOf({ id: "ours", name: "theirs" }))).status).toBe(200);
  expect(await (await server.request("/api/tapes/ours/bytes", key.read)).text()).toBe(String(TAPE));
});

test("nothing can be executed, even with a write key", async () => {
  for (const [path, body] of Object.entries({ forks: '{"at":1,"live":true}', replays: "{}" })) {
    const response = await server.request(`/api/runs/ours/${path}`, key.write, { method: "POST", body });
    expect([response.status, await response.text()]).toEqual([
      403,
      expect.stringContaining("never executes"),
    ]);
  }
});

test("a browser stays signed in until it signs out or its key is revoked", async () => {
  const { key: own, id } = await keys.create("shop", "write");
  const page = await server.request("/runs/ours?step=1", null, { headers: { Accept: "text/html" } });
  expect(page.headers.get("Location")).toBe("/sign-in?next=%2Fruns%2Fours%3Fstep%3D1");
  expect((await signIn({ key: key.revoked })).status).toBe(401);
  expect((await signIn({ key: own }, { Origin: "http://localhost:1" })).status).toBe(403);

  const sessions = [
    await signIn({ key: own, next: "/runs/ours" }),
    await signIn({ key: own, next: "//localhost:1" }),
  ];
  expect(sessions.map(({ headers }) => headers.get("Location"))).toEqual(["/runs/ours", "/"]);
  const [first, second] = sessions.map(({ headers }) => headers.get("Set-Cookie"));
  expect(first).toMatch(/HttpOnly/);
  expect(first).not.toContain(own);
  const statusWith = async (cookie, path = "/api/runs/ours", { headers, ...init } = {}) =>
    (await server.request(path, null, { ...init, headers: { Cookie: cookie.split(";")[0], ...headers } }))
      .status;
  expect(await statusWith(first)).toBe(200);
  expect(
    await statusWith(first, "/api/tapes/ours", {
      method: "DELETE",
      headers: { Origin: "http://localhost:1" },
    }),
  ).toBe(403);

  await statusWith(first, "/sign-out", { method: "POST" });
  expect([await statusWith(first), await statusWith(second)]).toEqual([401, 200]);
  await keys.revoke(id);
  expect(await statusWith(second)).toBe(401);
});

test("bodies are limited before and after decompression", async () => {
  const limited = await startOwn("--max-body", "1kB");
  const large = Buffer.alloc(5000, " ");
  expect((await push(limited, key.write, large)).status).toBe(413);
  expect((await push(limited, key.write, gzipSync(large), { "Content-Encoding": "gzip" })).status).toBe(413);
  expect((await push(limited, key.write, "not a tape\n")).status).toBe(422);
  const sidecar = { method: "POST", body: JSON.stringify({ note: String(large) }) };
  expect((await limited.request("/api/tapes/ours/sidecar", key.write, sidecar)).status).toBe(413);
});

test("each key has a rate limit of its own", async () => {
  const limited = await startOwn("--rate-limit", "3");
  const burst = await Promise.all(
    Array.from({ length: 40 }, () => limited.request("/api/session", key.read)),
  );
  expect(burst.find(({ status }) => status === 429).headers.get("Retry-After")).toBe("1");
  expect((await limited.request("/api/session", key.other)).status).toBe(200);
});

test("logs and metrics report requests without their content or keys", async () => {
  const body = tracesBody([chatSpan({ trace: 9, id: 1 }, [PRIVATE])]);
  const imported = await server.request(`/api/imports?name=${PRIVATE}.json`, key.write, {
    method: "POST",
    body,
  });
  expect(await imported.json()).toMatchObject({ format: "otlp" });
  expect((await postSpans(server, key.write, [chatSpan({ trace: 8, id: 1 }, [PRIVATE])])).status).toBe(200);
  expect(
    (await (await server.request(`/api/search?text=${PRIVATE}&model=gpt-4o`, key.read)).json()).hits,
  ).toHaveLength(2);

  const metrics = await (await server.request("/metrics", key.read)).text();
  expect(metrics).toMatch(/^retake_spans_total 1$/m);
  expect(Number(/^retake_tape_bytes_total (\d+)$/m.exec(metrics)[1])).toBeGreaterThanOrEqual(TAPE.length);
  for (const name of OTHER_METRICS) expect(metrics).toMatch(new RegExp(`^${name} \\d`, "m"));
  expect(metrics).toMatch(
    /^retake_http_requests_total\{method="GET",route="\/api\/runs\/:id",status="401"\} \d+$/m,
  );

  await expect.poll(server.log).toContain('"route":"/metrics","status":200');
  const entries = server
    .log()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(entries).toContainEqual(
    expect.objectContaining({ route: "/v1/traces", status: 200, project: "shop" }),
  );
  for (const secret of [PRIVATE, ...Object.values(key).map((one) => one.split("_")[2])]) {
    expect(server.log() + metrics).not.toContain(secret);
  }
});

test.skipIf(process.platform === "win32")(
  "after SIGTERM it serves only the requests in progress",
  async () => {
    const replica = await startOwn();
    const headers = { Authorization: `Bearer ${key.write}`, Expect: "100-continue" };
    const upload = httpRequest(`${replica.url}/api/tapes/late/bytes?offset=0&checksum=0&stage=sealed`, {
      method: "POST",
      headers,
    });
    const answered = new Promise((resolve, reject) => upload.on("response", resolve).on("error", reject));
    await new Promise((resolve) => upload.on("continue", resolve).flushHeaders());

    const exited = replica.stop();
    await expect.poll(async () => (await replica.request("/healthz")).status, { timeout: 9000 }).toBe(503);
    upload.end(tapeOf({ id: "late" }));
    expect(JSON.parse(await text(await answered))).toMatchObject({ id: "late", stage: "sealed" });
    expect(await exited).toBe(0);
    expect((await server.request("/api/runs/late", key.read)).status).toBe(200);
  },
);

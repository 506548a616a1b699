import { once } from "node:events";
import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { CLI, createProject } from "../../support/project.js";
import { expectIdenticalReplay, record, tapeEvents, tapePaths } from "../../support/runs.js";
import { serve } from "../../support/server.js";

/** Runs `source` bare, recorded and replayed, and checks that all three print the same. */
async function expectInvisible(source, env, server) {
  const project = createProject({ "agent.js": source });
  const bare = await project.node(["agent.js"], { env });
  expect(bare, bare.stderr).toMatchObject({ code: 0 });
  const recorded = await record(project, { env });
  expect(recorded.stdout).toBe(bare.stdout);
  server.close();
  await expectIdenticalReplay(project, recorded, { env });
  return { project, stdout: bare.stdout };
}

test("a slow stream passes through as it comes, and replays with its chunk edges", async () => {
  // The server goes on only once the program has printed what it has, so buffering would hang.
  const euro = Buffer.from("€");
  const pieces = [
    Buffer.from("one two"),
    Buffer.concat([Buffer.from("three "), euro.subarray(0, 1)]),
    euro.subarray(1),
  ];
  let running;
  const server = await serve(async (_request, response) => {
    for (const piece of pieces) {
      response.write(piece);
      await once(running.child.stdout, "data");
    }
    response.end();
  });
  const project = createProject({
    "agent.js": `for await (const chunk of (await fetch("${server.url}")).body) console.log(Buffer.from(chunk).toString("hex"));`,
  });
  running = project.start(process.execPath, [CLI, "record", "--", process.execPath, "agent.js"]);
  const recorded = await running.done;
  expect(recorded.stdout).toBe(pieces.map((piece) => `${piece.toString("hex")}\n`).join(""));
  await expectIdenticalReplay(project, recorded);
});

test("responses, bodies and errors are as without Retake", async () => {
  const server = await serve(({ url, bytes, headers }, response) => {
    if (url === "/moved") return response.writeHead(302, { location: "/echo" }).end();
    if (url === "/empty") return response.writeHead(204).end();
    if (url === "/cut") return response.writeHead(200).write("part", () => response.socket.end()) && response;
    if (url === "/hang") return response;
    if (url === "/form")
      return { isForm: headers["content-type"].startsWith("multipart"), hasFile: bytes.includes("a.bin") };
    return response
      .writeHead(201, "Made", { "content-type": "application/x-thing", "x-extra": "1" })
      .end(bytes);
  });
  const closed = await serve(() => {});
  closed.close();
  const { stdout } = await expectInvisible(
    `
    const at = (path) => process.env.URL + path;
    const hex = async (response) => Buffer.from(await response.arrayBuffer()).toString("hex");
    const post = (body, more) => fetch(at("/echo"), { method: "POST", body, ...more });
    const failure = (promise) => promise.then(() => "no error", (e) => [e.constructor.name, e.name, e.message, e.cause?.code]);

    const moved = await fetch(at("/moved"));
    console.log(moved.status, moved.statusText, moved.ok, moved.url, moved.redirected, moved.type, moved.headers.get("x-extra"));
    console.log(Object.getPrototypeOf(moved) === Response.prototype, moved.clone().url, (await moved.blob()).type, moved.bodyUsed);
    console.log(await failure((async () => moved.headers.set("a", "b"))()), (await fetch(at("/empty"))).body);

    console.log(await hex(await post(new Uint8Array([0, 255, 254, 10]))), await hex(await post("\\ufeffé")));
    console.log(await (await post(new URLSearchParams({ a: "b c" }))).text(), await (await post(new Blob(["blob"]))).text());
    console.log(await (await post(new Blob(["stream"]).stream(), { duplex: "half" })).text());
    console.log(await (await fetch(new Request(at("/echo"), { method: "PUT", body: "request" }))).text());
    const form = new FormData();
    form.append("name", "value");
    form.append("file", new Blob([new Uint8Array([200, 201])]), "a.bin");
    console.log(await (await fetch(at("/form"), { method: "POST", body: form })).json());

    const byob = (await post("byob")).body.getReader({ mode: "byob" });
    console.log((await byob.read(new Uint8Array(2))).value, await byob.cancel());
    await post("never read");
    console.log(await (await fetch("data:,inline")).text());

    console.log(await failure(fetch(at("/cut")).then((response) => response.text())));
    console.log(await failure(fetch(process.env.CLOSED)), await failure(fetch("nonsense")));
    console.log(await failure(fetch(at("/hang"), { signal: AbortSignal.timeout(50) })));
    console.log(await failure(fetch(at("/hang"), { signal: AbortSignal.abort() })));`,
    { URL: server.url, CLOSED: closed.url },
    server,
  );
  expect(stdout).toMatch(/00fffe0a[\s\S]*terminated[\s\S]*ECONNREFUSED[\s\S]*TimeoutError[\s\S]*AbortError/);
});

test("withResponse, parse, tee and clone each work as ever, and are one step", async () => {
  const model = await serveModel(() => '{"answer":"A long enough answer"}');
  const { project } = await expectInvisible(
    `
    import OpenAI from "openai";
    const { completions } = new OpenAI().chat;
    const request = { model: "gpt-4o", messages: [{ role: "user", content: "Hi" }] };
    const textOf = async (stream) => { let text = ""; for await (const { choices } of stream) text += choices[0]?.delta.content ?? ""; return text; };
    const { data, response } = await completions.create({ ...request, stream: true }).withResponse();
    console.log(response.status, await textOf(data));
    const response_format = { type: "json_schema", json_schema: { name: "a", schema: {} } };
    console.log((await completions.parse({ ...request, response_format })).choices[0].message.parsed);
    console.log(await Promise.all((await completions.create({ ...request, stream: true })).tee().map(textOf)));
    const raw = await completions.create(request).asResponse();
    console.log((await raw.clone().text()) === (await raw.text()));`,
    model.env,
    model,
  );
  const { steps } = await project.json(["show", "last"]);
  expect(steps.map(({ kind, status }) => `${kind} ${status}`)).toEqual(Array(4).fill("model ok"));
});

test("an abort after the first delta is one ending, with the partial text and no usage", async () => {
  const model = await serveModel(() => ({ text: "The first words, and then many more.", chunkDelayMs: 200 }));
  const { project, stdout } = await expectInvisible(
    `
    import OpenAI from "openai";
    const controller = new AbortController();
    const request = { model: "gpt-4o", messages: [], stream: true, stream_options: { include_usage: true } };
    for await (const { choices } of await new OpenAI().chat.completions.create(request, { signal: controller.signal })) {
      if (!choices[0].delta.content) continue;
      process.stdout.write(choices[0].delta.content);
      controller.abort();
    }`,
    model.env,
    model,
  );
  expect((await project.json(["show", "last"])).steps).toMatchObject([
    { status: "aborted", text: stdout, usage: null },
  ]);
  expect(tapeEvents(tapePaths(project)[0]).filter(({ type }) => type === "step.end")).toHaveLength(1);
});

test("finished steps survive process.exit and SIGKILL", async () => {
  let running;
  const model = await serveModel(async (_request, index) => {
    if (index < 2) return "Done";
    process.kill(Number(running.output.stdout), "SIGKILL");
    return running.done.then(() => "Too late");
  });
  const project = createProject({
    "agent.js": `
      import OpenAI from "openai";
      console.log(process.pid);
      const ask = () => new OpenAI().chat.completions.create({ model: "gpt-4o", messages: [] });
      await ask();
      if (process.env.EXIT) process.exit(0);
      await ask();`,
  });
  await record(project, { env: { ...model.env, EXIT: "1" } });
  expect(await project.json(["show", "last"])).toMatchObject({
    status: "completed",
    steps: [{ status: "ok", text: "Done" }],
  });

  running = project.start(process.execPath, [CLI, "record", "--", process.execPath, "agent.js"], {
    env: model.env,
  });
  await running.done;
  const killed = await project.json(["show", "last"]);
  expect(killed).toMatchObject({ status: "interrupted", steps: [{ status: "ok" }, { status: "open" }] });
});

test("five parallel requests that finish in reverse each get their own answer", async () => {
  const waiting = [];
  const server = await serve(({ body }, response) => {
    if (waiting.push(() => once(response.end(`answer to ${body}`), "finish")) === 5) {
      void waiting.reduceRight((previous, answer) => previous.then(answer), Promise.resolve());
    }
    return response;
  });
  const project = createProject({
    "agent.js": `await Promise.all(["a", "b", "c", "d", "e"].map(async (body) => {
      console.log(body, await (await fetch("${server.url}", { method: "POST", body })).text());
    }));`,
  });
  const recorded = await record(project);
  expect(recorded.stdout.trim().split("\n").sort()).toEqual(
    [..."abcde"].map((body) => `${body} answer to ${body}`),
  );
  await expectIdenticalReplay(project, recorded);
  expect(server.requests).toHaveLength(5);
});

test("an SDK's wait before a retry is skipped, unless --realtime asks for it", async () => {
  const model = await serveModel((_request, index) =>
    index === 0 ? { status: 429, headers: { "retry-after": "2" } } : "Yes",
  );
  const project = createProject({
    // The timer is Node's own and is never recorded, so it tells whether the real wait has passed.
    "agent.js": `
      import OpenAI from "openai";
      let signal;
      const startClock = () => { signal ??= [1900].map(AbortSignal.timeout)[0]; };
      const client = new OpenAI({ fetch: (...request) => fetch(...request).finally(startClock) });
      await client.chat.completions.create({ model: "gpt-4o", messages: [] });
      console.error("waited:", signal.aborted);`,
  });
  const recorded = await record(project, { env: model.env });
  expect(recorded.stderr).toContain("waited: true");
  expect((await expectIdenticalReplay(project, recorded)).stderr).toContain("waited: false");
  expect((await expectIdenticalReplay(project, recorded, {}, ["--realtime"])).stderr).toContain(
    "waited: true",
  );
});

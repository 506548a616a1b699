import { expect, onTestFinished, test } from "vitest";
import { find, query, startPostgres } from "../../support/databases.js";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { recording, startApp } from "../../support/web-app.js";
import { tapesIn } from "./support.js";

const TABLES = ["checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_migrations"];

function answer({ messages, raw }) {
  const last = JSON.stringify(messages.at(-1));
  if (JSON.stringify(raw).includes("Be curt") && !last.includes("Hello")) return "Done.";
  if (last.includes("Refunded")) return "Your money is on its way.";
  return last.includes("refund") || JSON.stringify(raw).includes("Be curt")
    ? { toolCalls: [{ name: "refund", args: { order: "A-1" } }] }
    : "Hello there.";
}

test.skipIf(!find("postgres"))(
  "each request of a LangGraph app replays without its checkpointer's database, and a fork changes no row",
  { timeout: 600_000 },
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const [url] = await postgres.createDatabase();
    const rows = () =>
      Promise.all(TABLES.map((name) => query(url, `select t::text from ${name} t order by 1`)));
    const project = createProject({ "prompt.txt": "Help the customer." });
    project.copyProgram("servers", ".");
    const model = await serveModel(answer);
    const env = { ...model.env, DATABASE_URL: url };
    const retake = (args, more) => project.retake(args, { env: { ...env, ...more } });
    async function expectIdentical(id, more) {
      const { code, stderr } = await retake(["replay", id], more);
      expect([code, stderr]).toEqual([0, expect.stringContaining("identical")]);
    }

    const app = await startApp(project, recording("node", "graph-server.js", "lazy"), { env });
    const post = async (path, body) => (await app.post(path, body)).text();
    await post("/chat", { thread: "a", text: "Hello" });
    const asked = await post("/stream", { thread: "b", text: "I want a refund" });
    await post("/chat", { thread: "a", text: "I want a refund too" });
    const [, interruptId] = /"__interrupt__":\[\{"id":"(\w+)"/.exec(asked);
    expect(await post("/stream", { thread: "b", resume: { [interruptId]: true } })).toMatch(
      /refunding.*on its way/s,
    );
    await app.stop();
    expect(project.takeEffects()).toEqual(["refund A-1"]);
    const ids = tapesIn(project).flatMap(({ id, header }) => (header.process.entry === "request" ? id : []));
    expect(ids).toHaveLength(4);
    const [before, calls] = [await rows(), model.requests.length];

    const [server] = postgres.nodes;
    await server.kill();
    for (const id of ids) await expectIdentical(id, id === ids[2] ? { RETAKE_SANDBOX: "off" } : {});
    project.write("prompt.txt", "Be curt.");
    expect(await retake(["replay", ids[3]])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("Be curt"),
    });
    expect(model.requests).toHaveLength(calls);

    server.spawn();
    await server.ready();
    // The first request now gets a tool call in place of words, and so saves an interrupt, which its recording lacks.
    for (const [args, text] of [
      [[ids[0]], "approve"],
      [[ids[3], "--live", "model"], "Done."],
    ]) {
      const forked = await retake(["fork", ...args, "--at", "divergence"]);
      expect(forked, forked.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining(text) });
    }
    expect(await rows()).toEqual(before);
    await server.kill();
    await expectIdentical("last");
    expect(project.takeEffects()).toEqual([]);
  },
);

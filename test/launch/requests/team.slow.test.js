import { expect, onTestFinished, test } from "vitest";
import { find, startPostgres } from "../../support/databases.js";
import { createProject } from "../../support/project.js";
import { createKey, startReplica } from "../../support/team.js";
import { until } from "../../support/web-app.js";
import { chatApp, tapesIn } from "./support.js";

const COMMAND = ["--", "node", "server.js", "http"];
const IDENTICAL = { code: 0, stderr: expect.stringContaining("identical") };
const PATIENT = { timeout: 60_000, interval: 100 };

function checkout() {
  const project = createProject({ "prompt.txt": "Help the customer." });
  project.copyProgram("servers", ".");
  return project;
}

test.skipIf(!find("postgres"))(
  "a request that was shipped, or exported, replays in another checkout while its server lives and after",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const [{ url: db }] = postgres.nodes;
    const key = await createKey(db, "shop", "write");
    const server = await startReplica(["--db", db]);
    onTestFinished(() => server.stop());
    const shipped = async () => (await (await server.request("/api/runs", key)).json()).runs;

    const chat = await chatApp();
    const env = Object.assign(chat.env, { RETAKE_URL: server.url, RETAKE_KEY: key });
    const app = await chat.record("http");
    await app.say("a", "say apple");
    await app.say("b", "say banana");
    const [, { id: earlier }] = chat.requests();
    const whenSealed = async () => (await (await server.request(`/api/tapes/${earlier}`, key)).json()).stage;
    await expect.poll(whenSealed, PATIENT).toBe("sealed");

    const [pulled, sent] = [checkout(), checkout()];
    await pulled.json(["pull", earlier], { env });
    await chat.retake(["export", earlier, "-o", sent.path("bug.retake")]);
    expect(await pulled.retake(["replay", earlier, ...COMMAND], { env })).toMatchObject(IDENTICAL);

    // This request's run is still open at the signal.
    await app.say("b", "Where is my order?");
    const count = (type) => chat.requests()[2].events.filter((event) => event.type === type).length;
    await until(() => count("step.end") === count("step.start"));
    const { stderr } = await app.stop();
    // A machine may be too busy to answer within the short wait at exit. Then it must have been said.
    if (stderr.includes("slow or not answering")) await chat.project.json(["push", "--all"], { env });
    expect((await shipped()).map(({ status }) => status)).toEqual(Array(3).fill("completed"));

    const calls = () => [chat.model.requests.length, chat.history.requests.length];
    const before = calls();
    await pulled.json(["pull", "last"], { env });
    const startupsIn = (project) => tapesIn(project).filter(({ header }) => !header.startup);
    expect(startupsIn(pulled)).toEqual(startupsIn(chat.project));
    expect(await pulled.retake(["replay", chat.requests()[2].id, ...COMMAND], { env })).toMatchObject(
      IDENTICAL,
    );

    expect(await sent.retake(["replay", "bug.retake", ...COMMAND], { env })).toMatchObject(IDENTICAL);
    await sent.json(["import", "bug.retake"]);
    sent.write("prompt.txt", "Sell more.");
    expect(await sent.retake(["replay", earlier, ...COMMAND], { env })).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("Sell more"),
    });
    expect(calls()).toEqual(before);
  },
  240_000,
);

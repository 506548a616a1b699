import { existsSync } from "node:fs";
import { parse } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { find, freePort, query, startPostgres } from "../support/databases.js";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { recording, startApp, until } from "../support/web-app.js";

const NEXT = "node_modules/next/dist/bin/next";
const OFF = { RETAKE_SANDBOX: "off" };

function answer({ messages }, index) {
  const { role, parts } = messages.at(-1);
  const asksForTea = role === "user" && parts[0].text === "tea";
  return asksForTea ? { toolCalls: [{ name: "lookup", args: { item: "tea" } }] } : `Answer ${index}`;
}

async function nextApp(more) {
  const model = await serveModel(answer);
  const project = createProject();
  project.copyProgram("next-app", ".");
  const settings = {
    NEXT_TELEMETRY_DISABLED: "1",
    COMMON_ROOT: parse(project.dir).root,
    PORT: await freePort(),
  };
  const env = { ...model.env, ...settings, ...more };
  const retake = (args, extra) => project.retake(args, { env: { ...env, ...extra } });
  return { model, project, env, retake };
}

test.runIf(find("postgres"))(
  "each request of an unmodified Next.js app replays and forks, also under next dev, unless its prompt changes",
  { timeout: 400_000 },
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const [DATABASE_URL] = await postgres.createDatabase();
    const { model, project, env, retake } = await nextApp({ DATABASE_URL });
    const built = await project.node([NEXT, "build"], { env });
    expect(built.code, built.stderr).toBe(0);
    expect(built.stdout + built.stderr).not.toMatch(/warning|⚠/i);

    const app = await startApp(project, recording("npm", "start"), { env });
    const count = async (table) => (await query(DATABASE_URL, `select from ${table}`)).length;
    const said = [
      ["a", "hello"],
      ["b", "hi"],
      ["a", "more"],
      ["b", "tea"],
    ];
    for (const [index, [id, text]] of said.entries()) {
      await (await app.post("/api/chat", { id, text })).text();
      await until(async () => (await count("audit")) > index && (await count("messages")) > 2 * index + 1);
    }
    await app.stop("SIGINT");
    const runs = await project.json(["list"]);
    expect(runs.map(({ request }) => request.path)).toEqual(said.map(() => "/api/chat"));
    expect(project.takeEffects()).toEqual(["lookup tea"]);

    const [last, first] = [runs[0].id, runs[3].id];
    const down = { DATABASE_URL: `postgres://nobody@127.0.0.1:${await freePort()}/none` };
    model.requests.length = 0;
    // As a running `next dev` leaves it.
    project.write(".next/dev/lock", JSON.stringify({ pid: process.pid }));
    for (const [args, more] of [[[first]], [[last], OFF], [[last, "--", "npm", "run", "dev"], OFF]]) {
      const replayed = await retake(["replay", ...args], { ...down, ...more });
      expect(replayed.code, replayed.stderr).toBe(0);
    }
    expect(model.requests).toEqual([]);
    expect(["dev", "dev-replay"].map((folder) => existsSync(project.path(`.next/${folder}/server`)))).toEqual(
      [false, true],
    );

    project.write("prompt.txt", "Be brief.");
    expect(await retake(["replay", last], down)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("Be brief."),
    });
    const forked = await retake(["fork", last, "--at", "divergence", "--live", "model"]);
    expect(forked.code, forked.stderr).toBe(0);
    expect(model.requests).toHaveLength(2);
    expect([await count("messages"), await count("audit"), project.takeEffects()]).toEqual([8, 4, []]);
  },
);

test("withRetake and recorded() capture another SDK's tools with no preload", {
  timeout: 400_000,
}, async () => {
  const { project, env } = await nextApp({ WITH_RETAKE: "1" });
  const app = await startApp(project, [NEXT, "dev"], { env });
  expect(await (await app.post("/api/ask", { text: "tea" })).json()).toBe("Answer 1");
  await until(async () => (await project.json(["list"]))[0]?.status === "completed");
  await app.stop("SIGINT");
  const { steps } = await project.json(["show", "last"]);
  expect(steps.map(({ kind, inferred }) => inferred ?? kind)).toEqual(["model", "tool", "model"]);
});

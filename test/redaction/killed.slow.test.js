import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, storedText, tapeEvents, tapePaths } from "../support/runs.js";
import { serve } from "../support/server.js";

const TOKEN = "q8Zr2mVx7LpT0aKw3Nc";
const env = { VAULT: TOKEN };
const PRELOAD = ["--import", "retake/register"];
const KILL = `process.kill(process.pid, "SIGKILL");`;

const events = TOKEN.match(/.{1,3}/g).map((delta) => `data: ${JSON.stringify({ delta })}\n\n`);
const REPLIES = {
  "/": [{}, ""],
  "/spelled": [{ "content-type": "text/event-stream" }, events.join("")],
  "/gzip": [{ "content-encoding": "gzip" }, gzipSync(`it is ${TOKEN}`)],
};

/** A program that stores the token in many forms, proves it, and then goes on from what it stored. */
async function projectWith(wrap, ending) {
  const server = await serve(({ url }, response) =>
    response.writeHead(200, REPLIES[url][0]).end(REPLIES[url][1]),
  );
  const body = `
    const post = async (body, headers) => (await fetch("${server.url}/", { method: "POST", body, headers })).text();
    const token = await step("vault", async () => process.env.VAULT);
    const history = "Some earlier turns. ".repeat(20) + token;
    await post(history);
    await (await fetch("${server.url}/spelled")).text();
    await new Promise((done) => get("${server.url}/gzip", (reply) => reply.resume().on("end", done)));
    await step("save", async () => {
      await post(Buffer.concat([Buffer.of(255), Buffer.from(token), Buffer.from(token, "utf16le")]));
      writeFileSync("cache.txt", token);
      writeFileSync("note.txt", "note " + token);
      return Buffer.concat([Buffer.of(255, 254), Buffer.from(token, "utf16le")]);
    });
    await post("", { authorization: "Bearer " + token });
    await post(history + " and one more");
    await step("save again", async () => writeFileSync("note.txt", "gone"));
    ${ending}`;
  return createProject({
    ".gitignore": "cache.txt\n",
    "agent.js": `import { writeFileSync } from "node:fs"; import { get } from "node:http";
      import { record, step } from "retake"; ${wrap(body)}`,
  });
}

/** All that is stored, with its base64 and gzip undone, and its deltas and UTF-16 joined up. */
function readable(project) {
  const stored = storedText(project);
  const decoded = (stored.match(/[\w+/]{24,}/g) ?? []).map((text) => Buffer.from(text, "base64"));
  const plain = decoded.map((bytes) => (bytes.readUInt16BE() === 0x1f8b ? gunzipSync(bytes) : bytes));
  const deltas = stored.match(/(?<=delta\\":\\")\w+/g) ?? [];
  return [stored, ...plain, deltas.join("")].join("\n").replaceAll("\0", "");
}

test.each([
  ["library", [], (body) => `await record({}, async () => { ${body} });`],
  ["preload", PRELOAD, (body) => body],
])("a killed %s run has lost a credential that it proved late", async (_kind, flags, wrap) => {
  const project = await projectWith(wrap, KILL);
  expect(await project.node([...flags, "agent.js"], { env })).toMatchObject({ signal: "SIGKILL" });
  expect(readable(project)).not.toContain(TOKEN.slice(3, -3));
  expect(storedText(project)).toContain('"result":"<secret:authorization>"');
  expect((await project.retake(["show", "last"])).stdout).toContain("save again");
});

test("a run whose tape was scrubbed while it was recorded refers to what the tape now holds, and replays", async () => {
  const project = await projectWith((body) => body, "");
  const recorded = await project.node([...PRELOAD, "agent.js"], { env });
  const tape = tapeEvents(tapePaths(project)[0]);
  const { before } = tape.findLast(({ type }) => type === "files").changes[0];
  expect(tape.find(({ hash }) => hash === before.hash).text).toBe("note <secret:authorization>");
  await expectIdenticalReplay(project, recorded);
});

test("a killed run has lost a late credential, however many new cookies it had to learn before", async () => {
  let count = 0;
  const cookie = () =>
    `id=${Math.sin(++count).toString(36).slice(3)}${Math.cos(count).toString(36).slice(3)}`;
  const server = await serve((_request, response) =>
    response.setHeader("set-cookie", Array.from({ length: 100 }, cookie)).end(),
  );
  const project = createProject({
    "agent.js": `import { step } from "retake";
      const token = await step("vault", async () => process.env.VAULT);
      const { headers } = await fetch("${server.url}/");
      for (let call = 0; call < 25; call++) await fetch("${server.url}/");
      await step("echo", async () => headers.getSetCookie()[0].slice(3));
      await fetch("${server.url}/", { headers: { authorization: "Bearer " + token } });
      ${KILL}`,
  });
  await project.node([...PRELOAD, "agent.js"], { env });
  const ends = tapeEvents(tapePaths(project)[0]).filter((event) => "result" in event);
  expect(ends.map(({ result }) => result)).toEqual(["<secret:authorization>", "<redacted:credential>"]);
});

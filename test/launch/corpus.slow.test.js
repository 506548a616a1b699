import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, tapePaths } from "../support/runs.js";
import { serve } from "../support/server.js";
import { hasShared, sharedFiles } from "../support/shared.js";

const COUNTS = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"];
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

describe.skipIf(!hasShared)("real traffic", () => {
  test("every exchange shows its expected values, and replays byte for byte with the server gone", async () => {
    const exchanges = sharedFiles("corpus/wire").flatMap((path) => readJson(path).exchanges);
    const bodyOf = ({ body, bodyEncoding = "utf8" }) => Buffer.from(body, bodyEncoding);
    const server = await serve(async (_request, outgoing) => {
      const { response } = exchanges[server.requests.length - 1];
      const body = bodyOf(response);
      outgoing.writeHead(response.status, response.headers);
      // Three writes, with edges wherever they happen to fall.
      const third = Math.ceil(body.length / 3);
      for (const at of [0, third])
        await new Promise((resolve) => outgoing.write(body.subarray(at, at + third), resolve));
      outgoing.end(body.subarray(2 * third));
    });
    const project = createProject({
      "requests.json": JSON.stringify(exchanges.map(({ request }) => request)),
      "agent.js": `
        import { readFileSync } from "node:fs";
        for (const { url, ...init } of JSON.parse(readFileSync("requests.json"))) {
          const response = await fetch(url.replace(/^\\w+:..[^/]+/, "${server.url}"), init);
          console.log(response.status, Buffer.from(await response.arrayBuffer()).toString("hex").replace(/.{1000}/g, "$& "));
        }`,
    });
    const recorded = await record(project);
    const printed = recorded.stdout
      .trimEnd()
      .split("\n")
      .map((line) => line.replaceAll(" ", ""));
    expect(
      printed.every(
        (line, index) =>
          line === exchanges[index].response.status + bodyOf(exchanges[index].response).toString("hex"),
      ),
    ).toBe(true);
    server.close();
    await expectIdenticalReplay(project, recorded, {}, ["--run-tools"]);

    const { steps } = await project.json(["show", "last"]);
    const shown = steps
      .filter(({ inferred }) => !inferred)
      .map(({ protocol, httpStatus, model, usage, toolCalls, text }) => ({
        protocol,
        status: httpStatus,
        model,
        ...Object.fromEntries(COUNTS.map((count) => [count, usage?.[count] ?? null])),
        toolCalls: toolCalls.map(({ name }) => name),
        text,
      }));
    expect(shown).toEqual(exchanges.map((exchange) => exchange.expect));
  });

  const trajectories = sharedFiles("corpus/trajectories/mini-swe-agent").map((path) => [
    basename(path),
    path,
  ]);
  test.each(trajectories)(
    "%s replays from a tape of at most 1.5 times the gzip of its unique bytes",
    async (_name, path) => {
      const all = readJson(path).messages;
      const messages = all.map(({ role, content }) => ({ role, content }));
      const responses = all.filter(({ role }) => role === "assistant").map(({ extra }) => extra.response);
      const server = await serve(() => responses[server.requests.length - 1]);
      const project = createProject({
        "messages.json": JSON.stringify(messages),
        "agent.js": `
        import { readFileSync } from "node:fs";
        import OpenAI from "openai";
        const client = new OpenAI({ baseURL: "${server.url}/v1" });
        const all = JSON.parse(readFileSync("messages.json"));
        for (const [index, { role }] of all.entries()) {
          if (role !== "assistant") continue;
          const { choices } = await client.chat.completions.create({ model: "gemini-3-pro-preview", messages: all.slice(0, index) });
          console.log(choices[0].message.content.length);
        }`,
      });
      const recorded = await record(project, { env: { OPENAI_API_KEY: "a-key-for-the-loopback-model" } });
      await expectIdenticalReplay(project, recorded);
      expect(server.requests).toHaveLength(responses.length);

      const unique = all.flatMap(({ extra }, index) =>
        [extra?.response, messages[index]].filter(Boolean).map((part) => JSON.stringify(part)),
      );
      expect(statSync(tapePaths(project)[0]).size / gzipSync(unique.join("")).length).toBeLessThanOrEqual(
        1.5,
      );
    },
  );
});

import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Tape } from "../../src/tape/tape.ts";
import { createProject } from "../support/project.js";
import { storedText, tapePaths } from "../support/runs.js";
import { serve } from "../support/server.js";
import { oneOfEachKind, PATTERNS } from "./credential-kinds.js";

const PLACES = `name, tag, command line, stdin, stdout, tool arguments, tool result, tool error, yielded item,
  step result, inner request, request body, upload, binary request, response header, JSON response, gzip response,
  chunked response, model deltas, decision, metadata, written file, command`.split(/,\s+/);

const SEEDS = Array.from({ length: Number(process.env.RETAKE_TEST_REPEATS ?? 1) }, (_, index) => index + 1);

function serveTexts(places, pieceLength) {
  const pieces = (place) => places[place].join("\n").match(new RegExp(`.{1,${pieceLength}}`, "gs"));
  return serve(async ({ url }, response) => {
    if (url === "/json") {
      for (const [index, text] of places["response header"].entries())
        response.setHeader(`x-note-${index}`, text.replaceAll("\n", " "));
      return { texts: places["JSON response"] };
    }
    if (url === "/gzip")
      return response.setHeader("content-encoding", "gzip").end(gzipSync(places["gzip response"].join("\n")));
    if (url !== "/chunks" && url !== "/deltas") return {};

    if (url === "/deltas") response.setHeader("content-type", "text/event-stream");
    const events = pieces("model deltas").map((delta) => `data: ${JSON.stringify({ delta })}\n\n`);
    for (const piece of url === "/deltas" ? events : pieces("chunked response"))
      await new Promise((resolve) => response.write(piece, resolve));
    return response.end();
  });
}

/** What a reader could put together from a tape: whole bodies and streams, joined deltas, and decoded bytes. */
function reassembled(path) {
  const tape = Tape.open(path);
  const texts = new Map();
  const add = (key, text = "") => texts.set(key, (texts.get(key) ?? "") + text);
  for (const event of tape.events()) {
    const key = `${event.type} ${event.n}`;
    add(key, event.type === "step.start" ? tape.requestText(event.n) : String(tape.bytesOf(event)));
    add(key, event.body?.base64 && atob(event.body.base64));
    if (event.encoded)
      add(key, String(gunzipSync(Buffer.concat(event.encoded.map((one) => Buffer.from(one, "base64"))))));
  }
  tape.close();
  return [...texts.values()].join("\n").replaceAll('"}\n\ndata: {"delta":"', "");
}

test.each(SEEDS)(
  "no kind of credential is kept from any place, and the run replays (seed %i)",
  async (seed) => {
    const samples = fc.sample(oneOfEachKind, { seed, numRuns: PLACES.length });
    const planted = PLACES.flatMap((place, index) =>
      samples[index]
        // Binary data is overwritten for good, and a replay cannot know what a later step will prove.
        .filter(({ late }) => !(late && place === "binary request"))
        .map((credential) => ({ ...credential, place })),
    );
    const textsIn = (place) => planted.filter((one) => one.place === place).map(({ text }) => text);
    const places = Object.fromEntries(PLACES.map((place) => [place, textsIn(place)]));
    const env = Object.fromEntries(
      planted.filter(({ known }) => known).map(({ value }, index) => [`APP${index}_SECRET`, value]),
    );
    const late = planted.filter((one) => one.late).map(({ value }) => value);

    const { url } = await serveTexts(places, 2 + (seed % 9));
    const project = createProject({
      "planted.json": JSON.stringify({ url, places, late }),
      "retake.config.json": JSON.stringify({ redact: PATTERNS }),
    });
    project.copyProgram("runtime/planted.js", "agent.js");
    const labels = ["--name", places.name.join(" "), ...places.tag.flatMap((tag) => ["--tag", tag])];
    const command = [process.execPath, "agent.js", ...places["command line"]];
    const recorded = await project.retake(["record", ...labels, "--", ...command], {
      env,
      input: places.stdin.join("\n"),
    });
    expect(recorded.code, recorded.stderr).toBe(0);

    const exported = await project.retake(["export", "last", "--format", "tape"]);
    await project.retake(["search", "now"]);
    const replayed = await project.retake(["replay", "last"], { env });
    const diverged = await project.retake(["replay", "last"], { env: { ...env, MODEL: "large" } });
    const kept = [
      storedText(project),
      ...tapePaths(project).map(reassembled),
      exported.stdout,
      diverged.stderr,
    ].join("\n");
    const leaks = planted
      .filter(({ leak }) => kept.includes(leak))
      .map(({ kind, place }) => `${kind} in ${place}`);

    expect(leaks).toEqual([]);
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(diverged.code, diverged.stderr).toBe(3);
  },
);

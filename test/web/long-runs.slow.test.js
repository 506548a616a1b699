import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { gunzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { modelStep, png, storeRun, textMessage, toolStep } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
import { serveUi } from "../support/ui.js";
import { detailText, eventually, hasBrowser, selectedStep, useBrowser } from "./page.js";

/** Notes the path and size of each API answer that the page gets from now on. */
function watchTraffic(page) {
  const answers = [];
  page.on("response", (response) => {
    const { pathname } = new URL(response.url());
    if (pathname.startsWith("/api/"))
      answers.push({ path: pathname, bytes: Number(response.headers()["content-length"] ?? 0) });
  });
  return answers;
}

/** Unlike the shared scripted model, it neither parses nor keeps the hundreds of megabytes that it is sent. */
async function serveForgetfulModel() {
  let calls = 0;
  const server = createServer((request, response) => {
    const message = { role: "assistant", content: `Seen ${++calls}` };
    request
      .resume()
      .on("end", () => response.end(JSON.stringify({ choices: [{ message, finish_reason: "stop" }] })));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}/v1`;
}

describe.skipIf(!hasBrowser)("long runs", () => {
  const openPage = useBrowser();

  test("130 steps that resend images of megabytes store each once, and load it only when it is looked at", async () => {
    const images = [png(840, 3), png(840, 5)];
    const project = createProject({
      "0.png": images[0],
      "1.png": images[1],
      "agent.js": `
        import { readFileSync } from "node:fs";
        const [first, second] = [0, 1].map((n) => ({
          role: "user",
          content: [{ type: "image_url", image_url: { url: "data:image/png;base64," + readFileSync(n + ".png", "base64") } }],
        }));
        const messages = [first];
        for (let turn = 1; turn <= 130; turn++) {
          messages.push(turn === 100 ? second : { role: "user", content: "Look again, number " + turn });
          const body = JSON.stringify({ model: "gpt-4o-mini", messages });
          const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body });
          messages.push((await response.json()).choices[0].message);
        }`,
    });
    const env = { OPENAI_BASE_URL: await serveForgetfulModel() };
    await project.retake(["record", "--", process.execPath, "agent.js"], { env });
    const ui = await serveUi(project);
    const [{ id }] = (await ui.get("/runs")).runs;
    const page = await openPage(ui.link());
    const traffic = watchTraffic(page);
    const blobs = () => traffic.filter(({ path }) => path.includes("/blobs/"));

    await page.goto(`${ui.url}/runs/${id}?step=130`);
    await eventually(() => detailText(page)).toContain("Seen 130");
    await page.getByRole("button", { name: "All 130" }).waitFor();
    const tape = gunzipSync(readFileSync(`${project.store}/runs/${id}.retake`));
    expect(tape.length).toBeLessThan(1.5 * (images[0].length + images[1].length));
    await page.getByRole("slider").fill("60");
    await eventually(() => detailText(page)).toContain("Seen 60");
    expect(blobs()).toEqual([]);

    await page.keyboard.press("Home");
    await eventually(() => page.locator(".detail img").evaluate((image) => image.naturalWidth)).toBe(840);
    const served = await ui.request(blobs().at(-1).path.replace("/api", ""));
    expect(Buffer.from(await served.arrayBuffer()).equals(images[0])).toBe(true);
    expect(
      Math.max(...traffic.filter((answer) => !blobs().includes(answer)).map(({ bytes }) => bytes)),
    ).toBeLessThan(100_000);
  });

  // bench/ui.js times this with steps of 20 KB.
  test("50,000 steps come as pages, with one payload at a time, and each can be reached", async () => {
    function* steps() {
      for (let n = 1; n <= 50_000; n++) {
        if (n % 1000 === 1)
          yield* modelStep(n, { messages: [textMessage("user", `Go on from ${n}`)], reply: "On it" });
        else
          yield* toolStep(n, {
            name: "read",
            args: { page: n },
            result: `${"filler ".repeat(60)}end of page ${n}`,
          });
      }
    }
    const project = createProject();
    storeRun(project.store, { id: "long" }, steps());
    const ui = await serveUi(project);
    const page = await openPage(ui.link(`/runs/long?step=31416`));
    const traffic = watchTraffic(page);
    await eventually(() => detailText(page)).toContain("end of page 31416");
    await page.getByRole("button", { name: "All 50,000" }).waitFor();
    expect(await page.getByRole("treeitem").count()).toBeLessThan(60);

    const whileOpening = traffic.length;
    await page.keyboard.press("End");
    await eventually(() => detailText(page)).toContain("end of page 50000");
    await page.getByRole("slider").fill("24999");
    await eventually(() => detailText(page)).toContain("end of page 24999");
    await page.keyboard.press("]");
    await eventually(() => selectedStep(page)).toBe("25001");

    expect(traffic.slice(whileOpening).filter(({ path }) => /\/steps\/\d+$/.test(path)).length).toBeLessThan(
      10,
    );
    expect(Math.max(...traffic.map(({ bytes }) => bytes))).toBeLessThan(300_000);
  });
});

import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { addRun, toolStep } from "../storage/runs.js";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { hasSandbox } from "../support/sandbox.js";
import { serveUi } from "../support/ui.js";
import { detailText, eventually, expectToFit, hasBrowser, useBrowser } from "./page.js";

const launcherOf = (...command) => `import { spawn } from "node:child_process";
spawn(...${JSON.stringify(command)}, { stdio: "inherit" }).on("exit", (code) => process.exit(code));`;

describe.skipIf(!hasBrowser)("the run of any program, in the browser", () => {
  const openPage = useBrowser();
  const button = (page, name) => page.getByRole("button", { name, exact: true });
  const dialogText = (page) => page.locator("dialog").innerText();

  async function open(project, model, path) {
    await project.retake(["record", "--", "node", "launcher.js"], { env: model.env });
    const { id } = await project.json(["show", "last"]);
    const ui = await serveUi(project, { env: model.env });
    const link = (query) => ui.link(`/runs/${id}?${query}`);
    return { link, page: await openPage(link(path)) };
  }

  test.runIf(hasSandbox)("inferred tools below a launcher replay and fork as the page says", async () => {
    const project = createProject({ "launcher.js": launcherOf("node", ["agent.js"]) });
    for (const name of ["a.txt", "b.txt", "page.txt"]) project.write(name, "old");
    project.copyProgram("hand-loop.js", "agent.js");
    const site = createServer((socket) => socket.end("page")).listen(0, "127.0.0.1");
    await once(site, "listening");
    onTestFinished(() => site.close());
    const calls = [
      { name: "download", args: { port: site.address().port, path: "page.txt" } },
      { name: "write", args: { path: "a.txt", text: "new" } },
    ];
    const model = await serveModel(({ turn }) => (calls[turn] ? { toolCalls: [calls[turn]] } : "Done"));
    const { link, page } = await open(project, model, "step=0");
    await page.locator(".pick").filter({ hasText: "launcher" }).click();
    await page.getByText("launcher of").waitFor();
    expect(await detailText(page)).not.toContain("Not recorded");

    await page.goto(link("step=4"));
    await page.getByText("This call was not captured").waitFor();
    await expectToFit(page, "inferred");
    await button(page, "Replay").click();
    await page.getByText("The replay was identical").waitFor();
    expect(await page.locator(".banner li").allInnerTexts()).toEqual([
      expect.stringContaining("was refused"),
      expect.stringContaining("the recorded one stands"),
    ]);

    await button(page, "Fork from here").click();
    await page.getByLabel("Result (JSON)").fill('"refused"');
    await button(page, "Review").click();
    await eventually(() => dialogText(page)).toMatch(
      /Run again\s+download, contained[\s\S]*Step 4\s+The tool runs again/,
    );
    expect(await dialogText(page)).not.toContain("Not run again");
    await expectToFit(page, "inferred-fork");
    await button(page, "Go live").click();
    await page.waitForURL(/compare/);
    expect(model.requests.at(-1).raw.messages.at(-1).content).toBe("refused");
  });

  test.runIf(hasSandbox)(
    "a command that calls a model holds those steps, and a fork says that it runs again",
    async () => {
      const project = createProject({ "launcher.js": launcherOf("./agent", []) });
      project.copyProgram("curl-agent.sh", "agent");
      const { page } = await open(project, await serveModel(() => "Hi"), "step=3&fork=3");
      await button(page, "Review").click();
      await eventually(() => dialogText(page)).toMatch(/Run again\s+agent, contained/);
      expect(await page.locator('[aria-level="2"] .step-number').allInnerTexts()).toEqual(["2", "3"]);
      await button(page, "Go live").click();
      await page.waitForURL(/compare/);
    },
  );

  test("typed input is shown with the step that it led to, and Python's values as their types", async () => {
    const project = createProject();
    const typed = (text) => [{ type: "stdin", t: 0, text, mode: "line" }];
    const deep = [1, 2, 3, 4].reduce((inner) => ({ aRatherLongName: inner }), { last: "word" });
    const args = { on: { "python:datetime.date": [2026, 1, 2] }, deep };
    const events = [typed("first\n"), toolStep(1, "ask"), typed("second\n"), toolStep(2, "look", { args })];
    addRun(new Store({ dir: project.store }), { id: "typed1", events });
    const page = await openPage((await serveUi(project)).link("/runs/typed1?step=2"));
    await eventually(() => detailText(page)).toMatch(/Typed\s+second\[Enter\][\s\S]*date\s+2026-01-02/);
    expect(await page.locator(".step-preview").last().innerText()).toContain("on: 2026-01-02");
    await expectToFit(page, "typed");
    expect((await page.getByText("word", { exact: true }).boundingBox()).height).toBeLessThan(25);
  });
});

import { describe, expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { addRun, message, modelStep, RUNS, toolStep } from "../storage/runs.js";
import { createProject } from "../support/project.js";
import { stockAgent } from "../support/stock-agent.js";
import { serveUi } from "../support/ui.js";
import {
  accessibilityFaults,
  detailText,
  eventually,
  expectToFit,
  hasBrowser,
  selectedStep,
  useBrowser,
} from "./page.js";

const AWKWARD =
  "__new__() a*b*c C:\\_x &amp; **bold**\n\n[x]: y\n\n3. a\n7. b\n\n+ c\n\n|a|\n|-|\n|1|2|\n\n```js meta\nlet a\n```\n> q\n> r";
const LONG = `${"filler line\n".repeat(400)}the hidden walnut\n${"more\n".repeat(400)}`;
const range = (length) => Array.from({ length }, (_, index) => index + 1);
const failure = { error: "No" };

const MADE_UP = [
  {
    id: "awkward1",
    name: "awkward",
    tags: ["a-rather-long-tag", "another-long-tag", "third"],
    createdAt: "2026-03-05T10:00:00.000Z",
    events: [
      modelStep(1, {
        messages: [message("user", AWKWARD)],
        reply: AWKWARD,
        model: "gpt-4o-mini",
        usage: { inputTokens: 313, outputTokens: 10 },
      }),
      toolStep(2, "read", { result: LONG }),
      toolStep(3, "read", failure),
      toolStep(4, "pay", failure),
      modelStep(5, { model: "home-made" }),
      ...range(80).map((n) => toolStep(n + 5, "step", { args: { n } })),
    ],
  },
  {
    id: "repeats1",
    name: "repeats-1",
    createdAt: "2024-11-28T10:00:00.000Z",
    events: [
      modelStep(1, {
        messages: [message("user", `a quince\n${"filler\n".repeat(9)}`.repeat(9))],
        reply: `${"filler\n\n".repeat(25)}no quince`,
      }),
    ],
  },
  { id: "namesake1", name: "repeats-1", createdAt: "2024-11-26T10:00:00.000Z" },
  { id: "trial2", name: "repeats-2", createdAt: "2024-11-27T10:00:00.000Z" },
  {
    id: "undated1",
    name: "undated",
    origin: { format: "messages", lacks: ["times"] },
    createdAt: new Date().toISOString(),
    events: [toolStep(1, "lookup")],
  },
  ...range(130).map((n) => ({
    id: `filler${n}`,
    name: `job-${1000 + n}`,
    createdAt: new Date(2026, 0, 1, n).toISOString(),
  })),
];

const FILE_AGENT = `import { readFileSync, writeFileSync } from "node:fs";
import { tool } from "retake";
const word = await tool("pick", () => "blue")();
await tool("paint", (colour) => writeFileSync("notes.txt", readFileSync("notes.txt", "utf8").replace("red", colour)))(word);
await tool("log", () => writeFileSync("log.txt", "done\\n"))();
`;

describe.skipIf(!hasBrowser)("finding what went wrong, in the browser", () => {
  const openPage = useBrowser();
  const button = (page, name) => page.getByRole("button", { name, exact: true });
  const titles = (page) => page.locator(".run-table .row-link").allInnerTexts();
  const scrollOf = (page, selector) => page.locator(selector).evaluate((element) => element.scrollTop);

  async function openStore(path) {
    const project = createProject();
    const store = new Store({ dir: project.store });
    for (const run of [...RUNS, ...MADE_UP]) addRun(store, run);
    const ui = await serveUi(project);
    return { ui, page: await openPage(ui.link(path)) };
  }

  test("text, costs and times are shown as they were, on pages that fit 800 px", async () => {
    const { ui, page } = await openStore("/runs/awkward1?step=1");
    await page.getByRole("button", { name: /Show more/ }).click();
    expect(await page.locator(".message-parts").allTextContents()).toEqual([`${AWKWARD}Show less`, AWKWARD]);
    expect(await page.locator(".message-parts strong").allTextContents()).toEqual(["**bold**"]);
    expect(await page.locator(".run-header").innerText()).toContain("≥$0.000053");
    await expectToFit(page, "run");

    await page.goto(ui.link("/"));
    const rowOf = (name) => page.getByRole("row").filter({ hasText: name }).innerText();
    expect(await rowOf("awkward")).toContain("≥$0.000053");
    expect(await rowOf("undated")).toMatch(/–\s*$/);
    await expectToFit(page, "runs");
    await page.getByLabel("Any time").selectOption("1");
    await page.getByText("No run matches").waitFor();

    await page.goto(ui.link("/compare/awkward1/refund1"));
    await eventually(() => page.locator(".sides").innerText()).toMatch(/third[\s\S]*≥\$0.000053[\s\S]*prod/);
    await expectToFit(page, "compare");

    await page.goto(ui.link("/overview"));
    await button(page, "acme-large").waitFor();
    await expectToFit(page, "overview");
    await page.setViewportSize({ width: 800, height: 800 });
    expect((await page.locator(".breakdown td").first().boundingBox()).width).toBeGreaterThan(120);
  });

  test("filters and search lead to the step", async () => {
    const { page } = await openStore("/?tag=prod");
    await page.getByRole("link", { name: "Overview" }).click();
    await page.getByRole("row").filter({ hasText: "acme-large" }).getByRole("link", { name: "1" }).click();
    await eventually(() => titles(page)).toEqual(["refund"]);

    const search = page.getByRole("searchbox");
    await search.fill("hidden walnut");
    await page.getByText("The filters hide every run").waitFor();
    await button(page, "Search all runs").click();
    await page.locator(".hit").waitFor();
    await expectToFit(page, "search");
    await page.locator(".hit").click();
    const mark = page.locator(".detail mark");
    expect(await mark.innerText()).toBe("hidden walnut");
    await eventually(async () => (await mark.boundingBox()).y).toBeLessThan(780);

    await page.goBack();
    await search.fill("undated1".slice(0, 6));
    await eventually(() => titles(page)).toEqual(["undated"]);
    await search.fill("");

    await button(page, "Failed steps").click();
    await eventually(() => page.locator('.run-table .badge[data-tone="bad"]').allInnerTexts()).toEqual([
      "2 failed",
      "1 failed",
    ]);
    await page.getByLabel("Tool", { exact: true }).fill("pay");
    await eventually(() => titles(page)).toEqual(["awkward"]);
    await page.getByRole("link", { name: "awkward" }).click();
    await eventually(() => selectedStep(page)).toBe("4");

    await page.getByRole("link", { name: "Runs" }).click();
    await button(page, "Tokens").click();
    await eventually(async () => (await titles(page))[0]).toBe("refund");
    await page.getByLabel("Name", { exact: true }).fill("1130");
    await page.locator('datalist option[value="job-1130"]').waitFor({ state: "attached" });
    await page.getByLabel("Name", { exact: true }).fill("job-1130");
    await eventually(() => titles(page)).toEqual(["job-1130"]);
  });

  test("a search hit opens at its own message, though an earlier one has the word too", async () => {
    const { page } = await openStore("/?name=repeats-1");
    await page.getByText("Nov 28, 2024").waitFor();
    await expectToFit(page, "old-run");
    await page.getByRole("searchbox").fill("quince");
    await page.locator(".hit").filter({ hasText: "Assistant" }).click();
    const mark = page.locator('[data-role="assistant"] mark');
    await eventually(async () => (await mark.boundingBox()).y).toBeLessThan(780);
  });

  test("runs are tagged, scored and removed, singly and in bulk", async () => {
    const { ui, page } = await openStore("/?name=job-113*");
    await page.getByLabel("Name", { exact: true }).fill("job-112*");
    await page.keyboard.press("Enter");
    await eventually(() => titles(page)).toHaveLength(10);
    await page.getByLabel("Select all that are shown").check();
    await button(page, "Tag").click();
    await page.getByLabel("Add a tag").fill("seen");
    await button(page, "Save").click();
    await eventually(() => button(page, "seen").count()).toBe(10);
    await expectToFit(page, "selection");
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.getByLabel("Select job-1120").uncheck();
    await button(page, "Remove").click();
    await button(page, "Remove for good").click();
    await eventually(() => titles(page)).toEqual(["job-1120"]);

    await page.getByRole("link", { name: "job-1120" }).click();
    await page.locator(".run-header").waitFor();
    await button(page, "Score").click();
    await page.getByLabel("What is scored").fill("thumbs");
    await page.getByLabel("Value").fill("0");
    await page.getByLabel("Comment").fill("Wrong amount");
    await button(page, "Save").click();
    await page.getByText("0 · Wrong amount").waitFor();
    await button(page, "Remove").click();
    await button(page, "Remove for good").click();
    await eventually(async () => (await ui.get("/runs?tag=seen")).total).toBe(0);

    await page.goto(ui.link("/runs/refund1"));
    await button(page, "Compare").click();
    await eventually(() => page.locator("dialog .pick").first().innerText()).toContain("fork at step");
    await page.goto(ui.link("/runs/repeats1"));
    await button(page, "Compare").click();
    await eventually(() => page.locator("dialog").innerText()).toMatch(
      /^\D*repeats-1\s+namesake[\s\S]*trial2[\s\S]*undated/,
    );
  });

  test("Back restores scroll, selection and folds, and a new page starts at its top", async () => {
    const { ui, page } = await openStore("/");
    await page.getByLabel("Select job-1060").check();
    const scrolled = await scrollOf(page, ".page-body");
    expect(scrolled).toBeGreaterThan(1000);
    await page.getByRole("link", { name: "job-1060" }).click();
    await page.locator(".run-header").waitFor();
    await page.goBack();
    await eventually(() => scrollOf(page, ".page-body")).toBe(scrolled);
    expect(await page.getByLabel("Select job-1060").isChecked()).toBe(true);
    await button(page, "Older").click();
    await page.getByRole("link", { name: "job-1001" }).waitFor();
    expect(await scrollOf(page, ".page-body")).toBe(0);

    await page.goto(ui.link("/runs/awkward1?step=2"));
    await page.getByRole("button", { name: /Show more/ }).click();
    for (const selector of [".detail-body", ".virtual-list"]) {
      await page.locator(selector).evaluate(
        (element) =>
          new Promise((resolve) => {
            element.addEventListener("scroll", resolve);
            element.scrollTop = 1500;
          }),
      );
    }
    await page.getByRole("link", { name: "Overview" }).click();
    await page.locator(".overview").waitFor();
    await page.goBack();
    await button(page, "Show less").waitFor();
    for (const selector of [".detail-body", ".virtual-list"])
      await eventually(() => scrollOf(page, selector)).toBe(1500);
  });

  test("a fork's edit is never lost, and a running job can be stopped from any page", async () => {
    const { project, model, hold, record } = await stockAgent();
    const id = await record();
    const ui = await serveUi(project, { env: model.env });
    const page = await openPage(ui.link(`/runs/${id}?step=2`));
    const prompt = page.getByLabel("System prompt from here on");
    await button(page, "Fork from here").click();
    await prompt.fill("Be brief.");
    await page.keyboard.press("Escape");
    await button(page, "Fork from here").click();
    await page.waitForURL(/fork=2/);
    await page.reload();
    expect(await prompt.inputValue()).toBe("Be brief.");
    expect(await page.locator("dialog .badge").count()).toBe(1);
    await expectToFit(page, "fork");

    await button(page, "Review").dblclick();
    await page.getByText("changed in a private view").waitFor();
    await expectToFit(page, "confirm");
    expect((await ui.get("/jobs")).jobs).toEqual([]);
    const release = hold();
    await button(page, "Go live").dblclick();
    await page.getByText("Waiting for the model").waitFor();
    expect((await ui.get("/jobs")).jobs).toHaveLength(1);
    expect(await page.locator(".step .badge").allInnerTexts()).not.toContain("edited");
    await page.getByRole("link", { name: "Overview" }).click();
    await page.locator(".running-job").waitFor();
    await expectToFit(page, "running");
    await button(page, "Stop").click();
    await page.locator(".running-job").waitFor({ state: "detached" });
    release();

    project.write("agent.js", "for (;;);");
    await page.goto(ui.link(`/runs/${id}?step=3`));
    await button(page, "Replay").dblclick();
    await page.getByText("Replaying…").waitFor();
    expect((await ui.get("/jobs")).jobs).toHaveLength(1);
    await button(page, "Stop").click();
    await page.getByText("Stopped", { exact: true }).waitFor();
    expect(await selectedStep(page)).toBe("3");

    project.write("agent.js", 'import { tool } from "retake"; await tool("other", () => 1)();');
    await page.goto(ui.link(`/runs/${id}?step=2&fork=2`));
    await button(page, "Review").click();
    await button(page, "Go live").click();
    await page.getByText("The fork diverged").waitFor();
    await page.getByRole("link", { name: "Edit again" }).click();
    expect(await prompt.inputValue()).toBe("Be brief.");
  });

  test("files are shown as a diff, as a folder and beside a fork's, and a replay says what it let pass", async () => {
    const project = createProject({ "agent.js": FILE_AGENT, "notes.txt": "The door\nis red\n" });
    await project.retake(["record", "--", process.execPath, "agent.js"]);
    const { id } = await project.json(["show", "last"]);
    const ui = await serveUi(project);
    const page = await openPage(ui.link(`/runs/${id}?step=2`));
    const changedLines = () => page.locator(".text-diff :is(.removed, .added)").allInnerTexts();
    await eventually(changedLines).toEqual(["is red", "is blue"]);
    await expectToFit(page, "file-diff");

    await page.getByRole("tab", { name: "Folder" }).click();
    await page.locator("summary").getByText("notes.txt").click();
    await eventually(() => detailText(page)).toMatch(/is red[\s\S]*agent\.js/);
    expect(await detailText(page)).not.toContain("log.txt");
    await expectToFit(page, "folder");

    await page.goto(ui.link(`/runs/${id}?step=1&fork=1`));
    await page.getByLabel("Result (JSON)").fill('"green"');
    await button(page, "The model").click();
    await button(page, "Review").click();
    await page.getByText("A call that it lacks stops the fork").waitFor();
    await button(page, "Go live").click();
    await page.getByRole("link", { name: "Edit again" }).click();
    await button(page, "Model and tools").click();
    await button(page, "Review").click();
    await button(page, "Go live").click();
    await button(page, "Files").click();
    await eventually(changedLines).toEqual(["is blue", "is green"]);
    expect(await page.locator(".files > li").count()).toBe(1);
    await expectToFit(page, "compared-files");

    project.write("notes.txt", "Edited since\n");
    await page.goto(ui.link(`/runs/${id}`));
    await button(page, "Replay").click();
    await eventually(() => page.locator(".banner").innerText()).toMatch(
      /1 difference let pass[\s\S]*notes\.txt/,
    );
    await expectToFit(page, "allowed");
  });
});

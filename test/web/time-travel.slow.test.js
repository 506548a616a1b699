import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { stockAgent } from "../support/stock-agent.js";
import { serveUi } from "../support/ui.js";
import {
  accessibilityFaults,
  detailText,
  eventually,
  hasBrowser,
  listedSteps,
  selectedStep,
  useBrowser,
} from "./page.js";

describe.skipIf(!hasBrowser)("a recorded agent in the browser", () => {
  const openPage = useBrowser();
  const button = (page, name) => page.getByRole("button", { name, exact: true });

  test("an empty store explains how to record, then a run appears and streams in", async () => {
    const { project, hold, start } = await stockAgent();
    const page = await openPage((await serveUi(project)).link());
    await page.getByText("retake record -- node agent.js").waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);

    const release = hold();
    const recording = start("lamp");
    await page.getByRole("row").filter({ hasText: "Running" }).getByRole("link", { name: "lamp" }).click();
    await eventually(() => selectedStep(page)).toBe("4");
    await page.getByText("Waiting for the model").waitFor();

    release();
    await eventually(() => detailText(page)).toContain("Yes, we have it for **$40**.");
    await page.getByText("Completed").waitFor();
    expect((await recording.done).code).toBe(0);
    expect(
      await page.locator("[data-lane]").count(),
      "the model, and two tools at once",
    ).toBeGreaterThanOrEqual(2);
    await page.getByText("A routine question").waitFor();
  });

  test("a fork is edited, confirmed, watched as it streams in, and ends on the diff", async () => {
    const { project, model, hold, record } = await stockAgent();
    const id = await record();
    const ui = await serveUi(project, { env: model.env });
    const page = await openPage(ui.link(`/runs/${id}?step=0`));
    await page.getByText("A routine question").waitFor();
    await page.getByRole("slider").fill("2");

    await button(page, "Fork from here").click();
    const result = page.getByLabel("Result (JSON)");
    expect(JSON.parse(await result.inputValue())).toEqual({ stock: 3 });
    await result.fill("{ stock: 0 }");
    await button(page, "Review").click();
    await page.getByText("The result is not JSON").waitFor();
    await result.fill('{ "stock": 0 }');
    await page.getByLabel("System prompt from here on").fill("You sell lamps. Be brief.");
    await page.getByLabel("Model from here on").fill("gpt-4o");
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, "Review").click();
    await page.getByText("the program runs live").waitFor();
    expect(model.requests).toHaveLength(2);

    const release = hold();
    await button(page, "Go live").click();
    await page.getByText("fork of").waitFor();
    await page.getByText("Waiting for the model").waitFor();
    release();

    await page.waitForURL(`${ui.url}/compare/${id}/*`);
    await page.getByText("First difference at step 2").waitFor();
    await eventually(() => page.locator(".diff-detail").innerText()).toMatch(/stock\W+3[\s\S]*stock\W+0/);
    await page.keyboard.press("n");
    await eventually(() => page.locator(".diff-detail").innerText()).toContain("Sorry, it is sold out.");
    expect(await accessibilityFaults(page)).toEqual([]);

    expect(model.requests).toHaveLength(3);
    expect(model.requests[2].json).toMatchObject({ model: "gpt-4o" });
    expect(model.requests[2].json.messages[0].content).toBe("You sell lamps. Be brief.");
    expect(JSON.stringify(model.requests[2].json.messages)).toMatch(/stock\W+0/);

    await page.locator(".sides").getByRole("link").first().click();
    await button(page, "Summary").click();
    await page.locator(".detail").getByText("from step 2").waitFor();

    await page.getByRole("link", { name: "Runs" }).click();
    await eventually(() => page.locator("tbody tr").allInnerTexts()).toEqual([
      expect.stringContaining(id.slice(0, 8)),
      expect.stringContaining("from step 2"),
    ]);
  });

  test("Replay says identical, and after an edit selects the step that diverged", async () => {
    const { project, model, record } = await stockAgent();
    const id = await record();
    const page = await openPage((await serveUi(project)).link(`/runs/${id}`));
    await button(page, "Replay").click();
    await page.getByText("The replay was identical").waitFor();
    expect(await listedSteps(page)).toBe("1 2 3 4");

    project.write(
      "agent.js",
      readFileSync(project.path("agent.js"), "utf8").replace("sell lamps", "sell chairs"),
    );
    await button(page, "Replay").click();
    await page.getByText("The replay diverged at step 1").waitFor();
    await eventually(() => selectedStep(page)).toBe("1");
    expect(await page.getByRole("alert").innerText()).toContain("chairs");
    expect(model.requests).toHaveLength(2);
  });
});

import { chmodSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { modelStep, storeRun, textMessage } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
import { serveUi } from "../support/ui.js";
import { eventually, hasBrowser, useBrowser } from "./page.js";

describe.runIf(hasBrowser)("the token", () => {
  const openPage = useBrowser();

  test("a browser gets in by the printed link, and stays in with no token in its address or cookies", async () => {
    const project = createProject();
    const step = modelStep(1, { messages: [textMessage("user", "private words")], reply: "ok" });
    storeRun(project.store, { id: "one" }, step);
    project.write("browser", '#!/bin/sh\necho "$1" > opened; exit 3');
    chmodSync(project.path("browser"), 0o755);
    const env = { BROWSER: project.path("browser") };
    const ui = await serveUi(project, { args: ["one", "--port", "0", "--open"], env });

    const page = await openPage(`${ui.url}/runs/one`);
    await page.getByText("Open the link that").first().waitFor();

    await eventually(() => ui.output.stderr).toContain("could not open the link");
    await page.context().unrouteAll();
    await page.goto(readFileSync(project.path("opened"), "utf8").trim(), { waitUntil: "commit" });
    await page.getByText("private words").first().waitFor();
    expect(page.url()).not.toContain("token");
    expect(await page.context().cookies()).toEqual([]);

    await page.goto(`${ui.url}/runs/one?step=1&token=of-an-earlier-start`);
    await page.getByText("private words").first().waitFor();
    expect(page.url()).toBe(`${ui.url}/runs/one?step=1`);

    await page.getByRole("button", { name: "Export" }).click();
    const [file] = await Promise.all([
      page.waitForEvent("download"),
      page.locator("#downloads button").last().click(),
    ]);
    expect(file.suggestedFilename()).toBe("one.retake");
    expect(readFileSync(await file.path(), "utf8")).toContain("private words");
  });
});

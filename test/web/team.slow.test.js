import { describe, expect, test } from "vitest";
import { modelStep, storeRun, textMessage } from "../support/made-up-runs.js";
import { CLI, createProject } from "../support/project.js";
import { detailText, eventually, hasBrowser, useBrowser } from "./page.js";

describe.skipIf(!hasBrowser)("the web app on a team server", () => {
  const openPage = useBrowser();

  test("asks for a key, returns to the link, offers nothing that executes, and signs out", async () => {
    const project = createProject();
    storeRun(
      project.store,
      { id: "shared" },
      modelStep(1, { messages: [textMessage("user", "Hello")], reply: "Good day" }),
    );
    const key = (
      await project.retake(["keys", "create", "--project", "default", "--role", "read"])
    ).stdout.trim();
    const { output } = project.start(process.execPath, [CLI, "serve", "--port", "0"]);
    await eventually(() => output.stdout).toMatch(/http:\S+\s/);
    const link = `${/http:\S+/.exec(output.stdout)[0]}/runs/shared?step=1`;

    const page = await openPage(link);
    async function signIn(text) {
      await page.getByLabel("Access key").fill(text);
      await page.keyboard.press("Enter");
    }
    await signIn("not a key");
    await page.getByRole("alert").waitFor();
    await signIn(key);
    await page.waitForURL(link);
    await eventually(() => detailText(page)).toContain("Good day");
    expect(await page.getByRole("button", { name: /Fork|Replay/ }).count()).toBe(0);

    await page.getByRole("link", { name: "Runs" }).click();
    await page.getByRole("link", { name: "shared" }).waitFor();
    expect(await page.getByRole("button", { name: "Import" }).count(), "with a read key").toBe(0);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Access key").waitFor();
    await page.goto(link);
    await page.getByLabel("Access key").waitFor();
  });
});

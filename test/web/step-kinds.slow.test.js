import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { everyKind } from "../analysis/every-kind.js";
import { writeRun } from "../analysis/tapes.js";
import { createProject } from "../support/project.js";
import { serveUi } from "../support/ui.js";
import { accessibilityFaults, detailText, eventually, hasBrowser, useBrowser } from "./page.js";

/** What the summary shows, and then each step. */
const DETAILS = [
  /Input[\s\S]*a weekend away[\s\S]*log\.txt/,
  /select[\s\S]*query[\s\S]*select city from trips[\s\S]*Bergen/,
  /1 sent, 301 received\s+Sent\s+\+2ms[\s\S]*103 messages not shown[\s\S]*3 B of binary data\s+Closed/,
  /first half, second half[\s\S]*grpc-status: 0/,
  /added\s+plan\.md\s+removed\s+draft\.md/,
];

describe.skipIf(!hasBrowser)("every kind of step", () => {
  const openPage = useBrowser();

  function storeRun() {
    const project = createProject();
    return { project, id: writeRun(new Store({ dir: project.store }), everyKind) };
  }

  async function expectEveryDetail(page) {
    for (const detail of DETAILS) {
      await eventually(() => detailText(page)).toMatch(detail);
      await page.keyboard.press("j");
    }
  }

  test("is shown by the server's page", async () => {
    const { project, id } = storeRun();
    const page = await openPage((await serveUi(project)).link(`/runs/${id}?step=0`));
    await page.getByRole("button", { name: "All 4" }).waitFor();
    await expectEveryDetail(page);
    await page.getByRole("slider").fill("2");
    await eventually(() => detailText(page)).toContain("1 sent");
    expect(await accessibilityFaults(page)).toEqual([]);
  });

  test("is shown by an exported page with no network", async () => {
    const { project, id } = storeRun();
    await project.retake(["export", id, "--format", "html", "-o", "run.html"]);
    const page = await openPage(`${pathToFileURL(project.path("run.html"))}#/?step=0`, { offline: true });
    await page.getByRole("button", { name: "All 4" }).waitFor();
    await expectEveryDetail(page);
  });
});

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { modelStep, png, storeRun, textMessage, toolStep } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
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

const system = textMessage("system", "You plan trips.\nToday is Monday.");
const question = textMessage("user", "Plan a day in Bergen");
const call = { type: "tool_call", id: "c1", name: "research", args: { city: "Bergen" } };
const history = [
  question,
  { role: "assistant", parts: [call] },
  { role: "tool", parts: [{ type: "tool_result", id: "c1", result: "It rains a lot" }] },
];
const photo = { type: "media", mediaType: "image/png", url: "data:image/png;base64,<blob:0a1b>" };
const answer = "## Morning\n\nTake the **funicular**.\n\n```python\nprint('pack a coat')\n```";

/** Steps 3 and 4 are a sub-agent's, inside step 2. Step 5 fails. Step 6 has an edited system prompt. */
function* trip() {
  yield { type: "blob", hash: "0a1b", data: png(40, 3).toString("base64") };
  yield* modelStep(1, { messages: [system, question], reply: [call] });
  yield* toolStep(2, {
    name: "research",
    args: call.args,
    callId: "c1",
    result: "It rains a lot",
    inside: [
      ...modelStep(3, { parent: 2, messages: [textMessage("user", "Find the weather")], reply: "Looking" }),
      ...toolStep(4, { parent: 2, name: "forecast" }),
    ],
  });
  yield {
    type: "hook",
    t: 495,
    hook: "daytime-only",
    call: { id: "c2", name: "book", args: {} },
    action: "continue",
  };
  yield* toolStep(5, { name: "book", callId: "c2", error: { name: "Error", message: "Fully booked" } });
  yield* modelStep(6, {
    messages: [
      textMessage("system", "You plan trips.\nToday is Tuesday."),
      ...history,
      { role: "user", parts: [photo] },
    ],
    reply: [
      { type: "reasoning", text: "Rain suggests indoors" },
      { type: "text", text: answer },
    ],
  });
}

describe.skipIf(!hasBrowser)("the run page", () => {
  const openPage = useBrowser();

  async function openTrip(query = "") {
    const project = createProject();
    storeRun(project.store, { id: "trip", name: "Bergen", tags: ["travel"] }, trip());
    const ui = await serveUi(project);
    return { project, ui, page: await openPage(ui.link(`/runs/trip${query}`)) };
  }

  async function press(page, key, step) {
    await page.keyboard.press(key);
    await eventually(() => selectedStep(page)).toBe(step);
  }

  async function expectLastStepRendered(page) {
    await page.locator(".detail strong", { hasText: "funicular" }).waitFor();
    await page.locator(".detail .hljs-string", { hasText: "pack a coat" }).waitFor();
    await page.locator(".reasoning", { hasText: "Rain suggests indoors" }).waitFor();
    const image = page.locator(".detail img");
    await image.scrollIntoViewIfNeeded();
    await eventually(() => image.evaluate((element) => element.naturalWidth)).toBe(40);

    await page.keyboard.press("c");
    await eventually(() => page.locator(".detail del").allInnerTexts()).toEqual(["Monday"]);
    expect(await page.locator(".detail ins").allInnerTexts()).toEqual(["Tuesday"]);
    await page.keyboard.press("r");
    await eventually(() => detailText(page)).toContain('"role": "system"');
  }

  test("opens on the first failure, and the scrubber and keys show what the model saw at each step", async () => {
    const { page } = await openTrip();
    await eventually(() => selectedStep(page)).toBe("5");
    await eventually(() => detailText(page)).toMatch(/Fully booked[\s\S]*daytime-only/);
    expect(await accessibilityFaults(page)).toEqual([]);

    await page.getByRole("slider").fill("1");
    await eventually(() => detailText(page)).toContain("Today is Monday");
    expect(await detailText(page)).not.toContain("It rains a lot");
    await press(page, "ArrowRight", "2");
    await press(page, "]", "3");
    await eventually(() => detailText(page)).toContain("Find the weather");
    expect(await detailText(page)).not.toContain("You plan trips");
    await press(page, "Alt+]", "6");
    await eventually(() => detailText(page)).toMatch(/Today is Tuesday[\s\S]*It rains a lot/);
    expect(await accessibilityFaults(page)).toEqual([]);
    await expectLastStepRendered(page);

    await page.waitForURL(/step=6.*tab=raw/);
    await page.reload();
    await eventually(() => detailText(page)).toContain('"role": "system"');
    expect(await page.evaluate(() => window.history.length), "a blank page, and the run").toBe(2);
  });

  test("folds, narrows and searches by keyboard, and by dragging on the timeline", async () => {
    const { page } = await openTrip("?step=4");
    const expectListed = (steps) => eventually(() => listedSteps(page)).toBe(steps);
    await expectListed("1 2 3 4 5 6");
    await press(page, "ArrowLeft", "2");
    await page.keyboard.press("ArrowLeft");
    await expectListed("1 2 5 6");
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("Enter");
    await expectListed("2 3 4");
    await page.keyboard.press("Escape");

    await page.keyboard.press("/");
    await page.keyboard.type("suggests indoors");
    await expectListed("6");
    expect(page.url(), "typed letters are not shortcuts").toContain("step=2");
    await page.keyboard.press("Escape");
    await expectListed("1 2 3 4 5 6");

    const { x, y, width } = await page.locator(".timeline").boundingBox();
    await page.mouse.move(x + width - 30, y + 32);
    await page.getByText("Preview").waitFor();
    await eventually(() => detailText(page)).toContain("funicular");
    expect(await selectedStep(page)).toBe("2");
    await page.mouse.down();
    await page.mouse.move(x + width * 0.72, y + 32);
    await page.mouse.up();
    await expectListed("5 6");
    await page.getByRole("button", { name: "Show all" }).click();
    await expectListed("1 2 3 4 5 6");
  });

  test("the HTML export opens from a file, with the server gone, and does all of that", async () => {
    const { project, ui, page: served } = await openTrip();
    await served.getByRole("button", { name: "Export" }).click();
    const [download] = await Promise.all([
      served.waitForEvent("download"),
      served.getByRole("button", { name: "Web page" }).click(),
    ]);
    const downloaded = readFileSync(await download.path(), "utf8");
    await ui.stop();
    expect(await project.retake(["export", "Bergen", "--format", "html", "-o", "trip.html"])).toMatchObject({
      code: 0,
    });
    const html = readFileSync(project.path("trip.html"), "utf8");
    expect(html === downloaded).toBe(true);
    expect(html).not.toContain(project.dir);

    const page = await openPage(pathToFileURL(project.path("trip.html")).href, { offline: true });
    await eventually(() => selectedStep(page)).toBe("5");
    await press(page, "j", "6");
    await expectLastStepRendered(page);
    expect(await page.getByRole("button", { name: /Fork|Replay|Compare|Import/ }).count()).toBe(0);
    await page.waitForURL(/#.*tab=raw/);
    await page.reload();
    await eventually(() => selectedStep(page)).toBe("6");
  });

  test("a dropped file is imported, found by search and counted in the overview; a bad one says why", async () => {
    const { ui, page } = await openTrip();
    await page.getByRole("link", { name: "Runs" }).click();
    await page.getByRole("button", { name: "Import" }).waitFor();
    const chat = [
      { role: "user", content: "Where do puffins nest?" },
      { role: "assistant", content: "On sea cliffs." },
    ];
    const dataTransfer = await page.evaluateHandle((text) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File(['{"a":\n\noops}'], "broken.json"));
      transfer.items.add(new File([text], "puffins.json"));
      return transfer;
    }, JSON.stringify(chat));
    await page.dispatchEvent("main", "dragover", { dataTransfer });
    await page.getByText("Drop to import").waitFor();
    await page.dispatchEvent("main", "drop", { dataTransfer });
    await page.getByText("Imported 1 run from puffins.json").waitFor();
    expect(await page.getByRole("alert").innerText()).toMatch(/broken\.json:\d/);
    await eventually(() => page.locator("tbody tr").count()).toBe(2);
    expect(await accessibilityFaults(page)).toEqual([]);

    await page.getByRole("button", { name: "travel" }).click();
    await eventually(() => page.locator("tbody tr").allInnerTexts()).toEqual([
      expect.stringContaining("Bergen"),
    ]);
    await page.keyboard.press("Escape");
    await page.keyboard.press("/");
    await page.keyboard.type("cliffs");
    await page.locator("mark", { hasText: /^cliffs$/ }).waitFor();
    for (const key of ["Enter", "j", "Enter"]) await page.keyboard.press(key);
    await eventually(() => detailText(page)).toContain("Where do puffins nest?");

    await page.goto(`${ui.url}/overview`);
    await eventually(() => page.getByRole("row", { name: /^book/ }).innerText()).toContain("1 (100.0%)");
    await page.getByRole("row", { name: /^gpt-4o-mini/ }).waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);
  });
});

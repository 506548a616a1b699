import { mkdirSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findBrowser, launchBrowser } from "../support/browser.js";
import { PATIENCE } from "../support/ui.js";

export const hasBrowser = findBrowser() !== undefined;

/**
 * One browser for the suite. A page that it opens fails its test if a script throws, the security policy is
 * broken, a dialog opens, or anything is requested from another origin (such a request is never let out).
 */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser.close());

  return async function openPage(url, options = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    const page = await context.newPage();
    const faults = [];
    const { origin } = new URL(url);
    page.setDefaultTimeout(PATIENCE.timeout);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    await context.route(
      (address) => address.origin !== origin,
      (route) => faults.push(`request: ${route.request().url()}`) && route.abort(),
    );
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** For `await eventually(() => …).toBe(…)`. */
export const eventually = (read) => expect.poll(read, PATIENCE);

export const selectedStep = (page) =>
  page.locator('[role="treeitem"][aria-selected="true"] .step-number').innerText();
export const listedSteps = (page) =>
  page
    .locator(".step-number")
    .allInnerTexts()
    .then((texts) => texts.join(" "));
export const detailText = (page) => page.locator(".detail").innerText();

/** Serious and critical findings of axe-core, in the light theme and the dark. */
export async function accessibilityFaults(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const faults = [];
  // Themes differ only in their colours.
  const themes = { dark: { runOnly: ["color-contrast", "link-in-text-block"] }, light: {} };
  for (const [colorScheme, options] of Object.entries(themes)) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme="${colorScheme}"]`).waitFor();
    const { violations } = await page.evaluate(
      (given) => window.axe.run({ ...given, resultTypes: ["violations"] }),
      options,
    );
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical")
        faults.push(`${colorScheme} ${id}: ${nodes[0].html}`);
    }
  }
  return faults;
}

/** Set SCREENSHOTS to a folder to look at each page that is checked. */
export async function expectToFit(page, name) {
  for (const width of [800, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    const overflowing = () =>
      page.evaluate(() =>
        [
          ...document.querySelectorAll(
            "html, main, .page-body, .run-header, .detail-header, .detail-body, .list-pane, .sides > div, dialog, td.figure, .run-table td:first-child",
          ),
        ]
          .filter((element) => element.scrollWidth > element.clientWidth + 1)
          .map((element) => element.outerHTML.slice(0, 120)),
      );
    await expect.poll(overflowing, { message: `${name} at ${width}`, timeout: 3000 }).toEqual([]);
    const folder = process.env.SCREENSHOTS;
    for (const colorScheme of folder ? ["dark", "light"] : []) {
      mkdirSync(folder, { recursive: true });
      await page.emulateMedia({ colorScheme });
      await page.locator(`html[data-theme="${colorScheme}"]`).waitFor();
      await page.screenshot({ path: join(folder, `${name}-${width}-${colorScheme}.png`) });
    }
  }
}

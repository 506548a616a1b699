import { spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome.exe"];
const MACOS_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";

/** Without these, Chromium calls its maker at every start. */
const QUIET_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** The browser named by `CHROMIUM_PATH`, else the first on `PATH`, else `undefined`. */
export function findBrowser() {
  if (process.env.CHROMIUM_PATH) return [process.env.CHROMIUM_PATH].find(isExecutable);
  return [...NAMES.flatMap(onPath), MACOS_CHROME].find(isExecutable);
}

/** Returns `{ path }`, or `{ missing }` with words that say which suites are left out and why. */
export function findOrInstallBrowser() {
  const canInstall =
    !process.env.CHROMIUM_PATH && process.getuid?.() === 0 && onPath("apt-get").some(isExecutable);
  if (!findBrowser() && canInstall) {
    const options = { stdio: ["ignore", 2, 2], env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } };
    spawnSync("apt-get", ["update", "-qq"], options);
    spawnSync("apt-get", ["install", "-qq", "--no-install-recommends", "chromium"], options);
  }
  const path = findBrowser();
  return path
    ? { path }
    : { missing: "the browser tests (test/web): install Chromium, or set CHROMIUM_PATH to a browser" };
}

export async function launchBrowser() {
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath: findBrowser(), args: QUIET_FLAGS });
}

function onPath(name) {
  return (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name));
}

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

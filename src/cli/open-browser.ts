import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { writeFileAtomically } from "../base/atomic-write.ts";
import { messageOf } from "../base/errors.ts";
import { warn } from "./terminal.ts";

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer.exe" };

/**
 * Opens a link that holds a token. Every user can read a command's arguments, so the browser is given a private page
 * in `folder` that redirects to the link. Returns a function that removes the page.
 */
export function openBrowser(link: string, folder: string): (() => void) | undefined {
  const page = join(folder, "open-ui.html");
  const redirect = `<meta http-equiv="refresh" content="0; url=${link.replaceAll("&", "&amp;")}">`;
  try {
    writeFileAtomically(page, `<!doctype html>${redirect}<title>Retake</title>\n`, { isPrivate: true });
  } catch (error) {
    warn(`Cannot open the browser: ${messageOf(error)}. Open the link yourself.`);
    return undefined;
  }

  const opener = process.env.BROWSER || (OPENERS[process.platform] ?? "xdg-open");
  const warnOf = (problem: string) =>
    warn(`${problem}. Open the link yourself, or name a browser in BROWSER.`);
  spawn(opener, [pathToFileURL(page).href], { stdio: "ignore", detached: true })
    .on("error", () => warnOf(`Cannot start ${opener}`))
    .on("exit", (code) => {
      // Explorer exits 1 even when it has opened the page.
      if (code && opener !== OPENERS.win32) warnOf(`${opener} could not open the link`);
    })
    .unref();
  return () => rmSync(page, { force: true });
}

import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { RetakeError } from "../../base/errors.ts";

export const WEB_FILES = {
  "index.html": "text/html; charset=utf-8",
  "app.js": "text/javascript; charset=utf-8",
  "app.css": "text/css; charset=utf-8",
  "icon.svg": "image/svg+xml",
} as const;

export type WebFile = keyof typeof WEB_FILES;

/** Beside the bundle in the package, or in `dist` when the source is run as it is. */
const FOLDERS = ["./web/", "../../../dist/web/"];

const cache = new Map<WebFile, { text: string; etag: string }>();

export function readWebFile(name: WebFile): { text: string; etag: string } {
  const cached = cache.get(name);
  if (cached) return cached;
  const path = FOLDERS.map((folder) => fileURLToPath(new URL(folder + name, import.meta.url))).find(
    existsSync,
  );
  if (!path) {
    throw new RetakeError("unavailable", "This copy of Retake was built without its web app", {
      hint: "Run `npm run build` in its folder.",
    });
  }
  const text = readFileSync(path, "utf8");
  const file = { text, etag: `"${createHash("sha256").update(text).digest("base64url")}"` };
  cache.set(name, file);
  return file;
}

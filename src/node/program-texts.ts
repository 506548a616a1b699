import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { unobserved } from "./scope.ts";

const MAX_ENTRIES = 5000;
const MAX_BYTES = 8 * 1024 * 1024;
const SOURCE_FILE =
  /\.([cm]?[jt]sx?|json[c5]?|ya?ml|toml|ini|conf|txt|mdx?|sql|[ct]sv|xml|html|vue|svelte|astro|prisma|graphql|prompt|env(\.\w+)*)$/;
const NOT_SOURCE = /^(\.(?!env)|node_modules$|package-lock\.json$|pnpm-lock\.yaml$)/;

/** Where a program's constants are written: its environment, and the files of its folder, nearest first. */
export function programTexts(): string[] {
  return unobserved(() => {
    const texts = Object.values(process.env).map(String);
    const paths = [process.cwd()];
    let bytesLeft = MAX_BYTES;
    for (const path of paths) {
      try {
        const stats = statSync(path);
        if (stats.isDirectory() && paths.length < MAX_ENTRIES) {
          const names = readdirSync(path).filter((name) => !NOT_SOURCE.test(name));
          paths.push(...names.slice(0, MAX_ENTRIES).map((name) => join(path, name)));
        } else if (stats.isFile() && SOURCE_FILE.test(path) && stats.size <= bytesLeft) {
          bytesLeft -= stats.size;
          texts.push(readFileSync(path, "utf8"));
        }
      } catch {
        // What cannot be read holds no constant of the program's either.
      }
    }
    return texts;
  });
}

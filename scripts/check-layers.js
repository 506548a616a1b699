// Fails where a folder of src/ imports from one that is listed after it. Biome checks for import cycles.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

/** Folders that share a row do not import one another. */
const LAYERS = [
  ["base"],
  ["tape"],
  ["redaction"],
  ["providers"],
  ["analysis"],
  ["storage"],
  ["engine"],
  ["sdk"],
  ["node"],
  ["launch"],
  ["interop"],
  ["services"],
  ["server"],
  ["cli", "testing"],
];
const IMPORT = /(?:from|import\(?)\s*"(\.[^"]+\.ts)"/g;

/** Files directly in src/ are entry points, which may import from any folder and which no folder imports. */
function layerOf(file) {
  const [folder, ...rest] = file.split(sep);
  if (rest.length === 0) return { folder: "the entry files", rank: LAYERS.length };
  const rank = LAYERS.findIndex((folders) => folders.includes(folder));
  if (rank < 0) throw new Error(`src/${folder} is in no layer. Add it to scripts/check-layers.js.`);
  return { folder, rank };
}

const files = readdirSync("src", { recursive: true }).filter((file) => file.endsWith(".ts"));
for (const file of files.sort()) {
  const own = layerOf(file);
  for (const [, specifier] of readFileSync(join("src", file), "utf8").matchAll(IMPORT)) {
    const other = layerOf(join(dirname(file), specifier));
    if (other.folder === own.folder || other.rank < own.rank) continue;
    console.error(`src/${file}: ${own.folder} may not import from ${other.folder} (${specifier})`);
    process.exitCode = 1;
  }
}

// Runs inside the sandbox before the program does, and gives it the files that the run started from.
import { readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { messageOf } from "../../base/errors.ts";
import { type FolderWrites, writeEntries } from "./write-entries.ts";

const [path = ""] = process.argv.slice(2);
try {
  for (const { root, writes } of deserialize(readFileSync(path)) as FolderWrites[])
    writeEntries(root, writes);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}

// Runs inside the sandbox before the program does, and gives it the files that the run started from.
import { readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { messageOf } from "../../base/errors.ts";
import { type Writes, writeEntries } from "./write-entries.ts";

const [path = "", root = ""] = process.argv.slice(2);
try {
  writeEntries(root, deserialize(readFileSync(path)) as Writes);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}

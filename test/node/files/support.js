import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { Run } from "../../../src/engine/run.ts";
import { install } from "../../../src/node/boundaries/files.ts";
import { PrivateView } from "../../../src/node/files/private-view.ts";
import { setRunFiles } from "../../../src/node/files/run-files.ts";
import { inScope } from "../../../src/node/scope.ts";
import { systemClock } from "../../../src/node/system-clock.ts";
import { scratchFolder } from "../../support/scratch.js";

install();
syncBuiltinESMExports();

/** A run whose `within` runs code of that run, and whose `writes` lists the paths that it was told of. */
export function runWith({ view, isSandboxed = false } = {}) {
  const run = new Run({ clock: systemClock, env: {}, observe() {} });
  const writes = [];
  setRunFiles(run, { view, isSandboxed, beforeWrite: (_scope, path, kind) => writes.push({ path, kind }) });
  return { run, view, writes, within: (work) => inScope(run.root, work) };
}

/** A real folder that holds `files`, and a run with a view over it. */
export function viewOver(files = {}, options = () => ({})) {
  const scratch = fs.realpathSync(scratchFolder()(""));
  const path = (name = "") => join(scratch, "real", name);
  fs.mkdirSync(path());
  fill(path(), files);
  const viewOptions = { dir: join(scratch, "view"), ...options(scratch) };
  return { scratch, path, viewOptions, ...runWith({ view: new PrivateView(viewOptions) }) };
}

/** A name that ends in a slash is a folder, and content that starts with `-> ` is a link. */
export function fill(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    fs.mkdirSync(name.endsWith("/") ? path : dirname(path), { recursive: true });
    if (content.startsWith("-> ")) fs.symlinkSync(content.slice(3), path);
    else if (!name.endsWith("/")) fs.writeFileSync(path, content);
  }
}

/** The reverse of `fill`, with every folder listed. */
export function contents(folder, { modes = false } = {}, prefix = "") {
  const entries = fs.readdirSync(join(folder, prefix), { withFileTypes: true }).flatMap((entry) => {
    const name = prefix + entry.name;
    const path = join(folder, name);
    if (entry.isSymbolicLink()) return [[name, `-> ${fs.readlinkSync(path)}`]];
    const mode = modes ? `${fs.statSync(path).mode.toString(8)} ` : "";
    if (!entry.isDirectory()) return [[name, mode + fs.readFileSync(path, "utf8")]];
    return [[`${name}/`, mode], ...Object.entries(contents(folder, { modes }, `${name}/`))];
  });
  return Object.fromEntries(entries);
}

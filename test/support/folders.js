import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

const LEFT_OUT = /^(node_modules|\.retake)$/;

/** All that a folder holds, by path, in a form that `toEqual` compares. The store and packages are left out. */
export function contentsOf(folder, prefix = "") {
  const contents = {};
  for (const name of readdirSync(join(folder, prefix)).filter((one) => !LEFT_OUT.test(one))) {
    const path = prefix + name;
    const absolute = join(folder, path);
    const stats = lstatSync(absolute);
    if (stats.isDirectory()) Object.assign(contents, { [path]: "(folder)" }, contentsOf(folder, `${path}/`));
    else if (stats.isSymbolicLink()) contents[path] = `(link) ${readlinkSync(absolute)}`;
    else contents[path] = (stats.mode & 0o100 ? "(executable) " : "") + readFileSync(absolute, "latin1");
  }
  return contents;
}

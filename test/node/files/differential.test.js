import fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { contents, fill, viewOver } from "./support.js";

const SEEDS = Number(process.env.RETAKE_TEST_REPEATS ?? 1) * 15;
const CALLS_PER_SEED = 80;

const START = {
  a: "first file\n",
  "b/a": "second file\n",
  "b/b/c": "third file\n",
  "b/c": "-> ../a",
  c: "-> b",
  "é f/": "",
  "d/a": "-> missing",
  "d/b": "-> b",
};
const NAMES = ["a", "a", "b", "b", "b", "c", "d", "é f", "new"];
const LINK_TARGETS = ["a", "b", "b/a", "b/", "new", "c/b"];
const FLAGS = ["r", "r+", "w", "w+", "wx", "a", "a+", "ax"];

const FORMS = {
  sync: async (name, ...args) => fs[`${name}Sync`](...args),
  callback: (name, ...args) => promisify(fs[name])(...args),
  promise: (name, ...args) => fs.promises[name](...args),
};

const describeStats = (stats) => stats && [stats.mode, stats.isDirectory() || stats.size].map(String);
const describeDirent = (entry) =>
  [entry.parentPath, entry.name, entry.isFile(), entry.isDirectory()].join(" ");

/** Each takes the random choices `c`, and returns what the program can see of its call. */
const OPERATIONS = {
  writeFile: (c) => c.call("writeFile", c.path(), c.data(), { flag: c.pick(FLAGS.slice(1)) }),
  overwrite: (c) => c.call("writeFile", c.path(), c.data()),
  appendFile: (c) => c.call("appendFile", c.path(), c.data()),
  readFile: (c) => c.call("readFile", c.path(), c.pick(["utf8", undefined])).then(String),
  truncate: (c) => c.call("truncate", c.path(), c.pick([0, 3, 20])),
  mkdir: (c) => c.call("mkdir", c.path(), c.pick([0o755, 0o700])),
  mkdirRecursive: (c) => c.call("mkdir", c.plainPath(), { recursive: true }).catch(() => "failed"),
  rmdir: (c) => c.call("rmdir", c.path()),
  unlink: (c) => c.call("unlink", c.path()),
  rm: (c) => c.call("rm", c.plainPath(), { recursive: c.pick([true, false]), force: c.pick([true, false]) }),
  rename: (c) => c.call("rename", c.path(), c.path()),
  renameTop: (c) => c.call("rename", c.plainPath(1), c.plainPath(2)),
  copyFile: (c) => copyFile(c, c.path(), c.path(), c.pick([0, fs.constants.COPYFILE_EXCL])),
  symlink: (c) => c.call("symlink", c.pick(LINK_TARGETS), c.path()),
  link: (c) => c.call("link", c.path(), c.path()),
  chmod: (c) => c.call("chmod", c.path(), c.pick([0o700, 0o755])),
  async utimes(c) {
    const path = c.path();
    await c.call("utimes", path, 1000, 2000);
    return fs.statSync(path).mtimeMs;
  },
  stat: (c) =>
    c.call(c.pick(["stat", "lstat"]), c.path(), { bigint: c.pick([true, false]) }).then(describeStats),
  statIfAny: async (c) =>
    describeStats(fs[c.pick(["statSync", "lstatSync"])](c.path(), { throwIfNoEntry: false })),
  exists: async (c) => fs.existsSync(c.path()),
  access: (c) => c.call("access", c.path()),
  readlink: (c) => c.call("readlink", c.path()),
  realpath: (c) => c.call("realpath", c.path()),
  readdir: (c) => c.call("readdir", c.path(), c.pick(["utf8", "buffer", "hex"])),
  readdirTypes: (c) =>
    c.call("readdir", c.path(), { withFileTypes: true }).then((all) => all.map(describeDirent)),
  async readdirRecursive(c) {
    const entries = await fs.promises.readdir(c.path(), { recursive: true, withFileTypes: true });
    return entries.map(describeDirent).sort();
  },
  async opendir(c) {
    const entries = [];
    // Node leaves the path out of the error of `opendirSync` alone.
    const dir = await c.call("opendir", c.plainPath()).catch(({ code }) => Promise.reject({ code }));
    for await (const entry of dir) entries.push(describeDirent(entry));
    return entries.sort();
  },
  glob: async (c) => fs.globSync?.("*/*", { cwd: c.root }).sort(),
  async cp(c) {
    const [from, to] = [
      join(c.root, "plain"),
      join(c.root, c.pick(["copy", "copy/x/y", "plain/x", "plain"])),
    ];
    fill(from, { [c.pick(["x/1", "x/2", "3"])]: String(c.data()) });
    return c.call("cp", from, to, { recursive: c.pick([true, true, false]), force: c.pick([true, false]) });
  },
  readStream: (c) => text(fs.createReadStream(c.path())),
  writeStream: (c) => finished(fs.createWriteStream(c.path(), { flags: c.pick(["w", "a"]) }).end(c.data())),
  async fileHandle(c) {
    const handle = await fs.promises.open(c.path(), c.pick(FLAGS));
    try {
      await handle.chmod(0o750);
      await handle.write(c.data());
      await handle.truncate(5);
      return describeStats(await handle.stat());
    } finally {
      await handle.close();
    }
  },
  open: async (c) => c.descriptors.push(fs.openSync(c.path(), c.pick(FLAGS.slice(1)))),
  write: async (c) => c.descriptors.length && fs.writeSync(c.pick(c.descriptors), c.data()),
  read: async (c) => c.descriptors.length && fs.readFileSync(c.pick(c.descriptors), "utf8"),
};

/** When a copy fails, libuv removes its target. The view does not copy that. */
function copyFile(c, from, to, mode) {
  const isFile = (path) => fs.existsSync(path) && fs.statSync(path).isFile();
  return fs.existsSync(from) && !isFile(from) ? undefined : c.call("copyFile", from, to, mode);
}

async function play(seed, root) {
  let state = seed * 7919 + 1;
  const pick = (list) => {
    state = (state * 48271) % 2147483647;
    return list[state % list.length];
  };
  const plainPath = (depth = pick([1, 1, 2, 2, 3])) =>
    join(root, ...Array.from({ length: depth }, () => pick(NAMES)));
  const path = () => {
    const name = plainPath() + pick([...Array(12).fill(""), "/", "/.", "/../a"]);
    return pick([name, name, name, Buffer.from(name)]);
  };
  const data = () => pick([`text ${state}`, Buffer.from(`bytes ${state}`)]);
  const descriptors = [];
  const log = [];
  for (let i = 0; i < CALLS_PER_SEED; i++) {
    const [name, form] = [pick(Object.keys(OPERATIONS)), pick(Object.keys(FORMS))];
    const paths = [];
    const noting = (choose) => (depth) => paths[paths.push(choose(depth)) - 1];
    const choices = { root, pick, data, descriptors, call: FORMS[form] };
    const outcome = await Promise.resolve()
      .then(() => OPERATIONS[name]({ ...choices, path: noting(path), plainPath: noting(plainPath) }))
      .catch(({ code, errno, syscall, message, path, dest }) => ({
        code,
        errno,
        syscall,
        message,
        path,
        dest,
      }));
    log.push(`${form} ${name} ${paths.join(" ")}: ${JSON.stringify(outcome)}`.replaceAll(root, "ROOT"));
  }
  for (const fd of descriptors) fs.closeSync(fd);
  return { log, files: contents(root, { modes: true }) };
}

const seeds = Array.from({ length: SEEDS }, (_, seed) => seed);

test.each(seeds)(
  "random calls give the same in a view as on disk, and leave the disk alone (seed %i)",
  async (seed) => {
    const { path, within } = viewOver();
    // The link to `../a` may be moved to the top, and then leads out of the root.
    const [real, twin] = [path("one/deep/root"), path("two/deep/root")];
    for (const root of [real, twin]) fill(root, START);
    const before = contents(path("two"), { modes: true });

    const expected = await play(seed, real);
    const actual = await within(() => play(seed, twin));

    expect(actual.log).toEqual(expected.log);
    expect(actual.files).toEqual(expected.files);
    expect(contents(path("two"), { modes: true })).toEqual(before);
  },
);

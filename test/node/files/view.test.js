import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { nativeFunctions } from "../../../src/node/files/binding.ts";
import { descriptors } from "../../../src/node/files/descriptors.ts";
import { PrivateView } from "../../../src/node/files/private-view.ts";
import { CALLS } from "../../../src/node/files/view/calls.ts";
import { Journal } from "../../../src/node/files/view/journal.ts";
import { unobserved } from "../../../src/node/scope.ts";
import { contents, fill, runWith, viewOver } from "./support.js";

const read = (path) => fs.readFileSync(path, "utf8");

test("the view knows every function of this Node's file binding", () => {
  expect([...nativeFunctions.keys()].filter((name) => !CALLS[name])).toEqual(["mkdtemp"]);
});

test("a function of the binding that the view does not know is refused", () => {
  expect(viewOver().view.take("punchHole", ["a"]).error.message).toMatch(/punchHole.*Update Retake/);
});

test("moving and removing a real folder copies none of it", () => {
  const { path, within, viewOptions } = viewOver({ "big/a/1": "one", "big/b/2": "two" });
  within(() => {
    fs.renameSync(path("big"), path("moved"));
    expect(read(path("moved/b/2"))).toBe("two");
    fs.rmSync(path("moved"), { recursive: true });
    expect(contents(path())).toEqual({});
  });
  expect(fs.readdirSync(viewOptions.dir)).toEqual(["journal"]);
  expect(read(path("big/b/2"))).toBe("two");
});

test("a device stays real", () => {
  const { within, viewOptions } = viewOver();
  within(() => fs.writeFileSync("/dev/null", "gone"));
  expect(within(() => read("/dev/null"))).toBe("");
  expect(fs.readdirSync(viewOptions.dir)).toEqual([]);
});

test("a standard stream is found by its path, whatever it is", () => {
  const inode = () => fs.statSync("/dev/stdin").ino;
  expect(viewOver().within(inode)).toBe(inode());
});

test("a named pipe takes no write, since another process would read it", () => {
  const { path, within } = viewOver();
  execFileSync("mkfifo", [path("pipe")]);
  expect(() => within(() => fs.openSync(path("pipe"), "r+"))).toThrow(/EACCES/);
});

test("Retake's own calls reach the view inside `enter`, and the disk inside `unobserved`, unreported", () => {
  const { path, within, view, writes } = viewOver();
  within(() =>
    view.enter(() => {
      unobserved(() => fs.writeFileSync(path("tape"), "real"));
      fs.writeFileSync(path("served"), "private");
    }),
  );
  expect(contents(path())).toEqual({ tape: "real" });
  expect(within(() => read(path("served")))).toBe("private");
  expect(writes).toEqual([]);
});

test("recursive listings include what only the view holds", async () => {
  const { path, within } = viewOver({ "a/real": "", "a/gone": "" });
  const listings = await within(async () => {
    fill(path(), { "a/b/new": "" });
    fs.unlinkSync(path("a/gone"));
    const dir = fs.opendirSync(path(), { recursive: true });
    expect(dir).toBeInstanceOf(fs.Dir);
    const opened = [];
    for await (const { parentPath, name } of dir)
      opened.push(join(parentPath, name).slice(path().length + 1));
    const options = { recursive: true };
    return [opened, fs.readdirSync(path(), options), await fs.promises.readdir(path(), options)];
  });
  for (const names of listings) expect(names.sort()).toEqual(["a", "a/b", "a/b/new", "a/real"]);
});

test("`require` and `openAsBlob` find a file that only the view holds", async () => {
  const { path, within } = viewOver();
  await within(async () => {
    fill(path(), { "lib/made": "module.exports = require('./data')", "lib/data.json": "7" });
    expect(createRequire(path("main.js"))("./lib/made")).toBe(7);
    expect(await (await fs.openAsBlob(path("lib/data.json"))).text()).toBe("7");
  });
});

test("a watcher hears of a change in the view", async () => {
  const { path, within } = viewOver();
  const event = await within(() => {
    fs.mkdirSync(path("inbox"));
    const watcher = fs.watch(path("inbox"));
    onTestFinished(() => watcher.close());
    fs.writeFileSync(path("inbox/mail"), "hello");
    return once(watcher, "change");
  });
  expect(event).toEqual(["rename", "mail"]);
});

test("relative paths work from a working folder that only the view holds", async () => {
  const { path, within, writes } = viewOver({ above: "real" });
  const start = process.cwd();
  onTestFinished(() => process.chdir(start));
  await within(async () => {
    fs.mkdirSync(path("made"));
    process.chdir(path("made"));
    await fs.promises.writeFile("note", read("../above"));
    expect([process.cwd(), read(path("made/note"))]).toEqual([path("made"), "real"]);
    expect(() => process.chdir("nowhere")).toThrow(`chdir '${path("made")}' -> 'nowhere'`);
  });
  expect(new Set(writes.map((write) => write.path))).toEqual(new Set([path("made"), path("made/note")]));
  expect(contents(path())).toEqual({ above: "real" });
});

describe("a descriptor from before the run", () => {
  const origins = {
    "that Retake saw opened": () => {},
    "from before Retake": (fd) => descriptors.delete(fd),
  };

  test.each(Object.keys(origins))("%s takes the writes of others, and not the run's", async (origin) => {
    const { path, within } = viewOver();
    const handle = await fs.promises.open(path("log"), "w");
    origins[origin](handle.fd);
    await handle.write("before ");
    await within(() => handle.write("replayed"));
    await handle.write("after");
    await handle.close();
    expect([read(path("log")), within(() => read(path("log")))]).toEqual(["before after", "before replayed"]);
  });

  test("cannot change the mode of a real file that it only reads", () => {
    const { path, within } = viewOver({ a: "text" });
    const { mode } = fs.statSync(path("a"));
    const fd = fs.openSync(path("a"), "r");
    within(() => fs.fchmodSync(fd, 0o700));
    fs.closeSync(fd);
    expect(fs.statSync(path("a")).mode).toBe(mode);
    expect(within(() => fs.statSync(path("a")).mode & 0o777)).toBe(0o700);
  });
});

describe("a folder with a copy that is written in place", () => {
  function viewWithCopy(real, copied) {
    const made = viewOver(real, (scratch) => {
      fill(join(scratch, "copy"), copied(join(scratch, "real")));
      const copy = join(scratch, "copy");
      return { passThrough: [copy], aliases: { [join(scratch, "real")]: copy } };
    });
    return { ...made, copy: join(made.scratch, "copy") };
  }

  test("is reached by the original's paths", () => {
    const { path, within, copy } = viewWithCopy({ a: "old", b: "old" }, () => ({ a: "old", b: "old" }));
    within(() => {
      fs.appendFileSync(path("a"), " new");
      fs.renameSync(path("b"), join(copy, "c"));
    });
    expect([contents(path()), contents(copy)]).toEqual([
      { a: "old", b: "old" },
      { a: "old new", c: "old" },
    ]);
  });

  test("keeps a write private that a link carries back to the original", () => {
    const { path, within, copy } = viewWithCopy({ "node_modules/a": "old" }, (real) => ({
      node_modules: `-> ${real}/node_modules`,
    }));
    within(() => fs.appendFileSync(join(copy, "node_modules/a"), " new"));
    expect(within(() => read(fs.realpathSync(path("node_modules/a"))))).toBe("old new");
    expect(read(path("node_modules/a"))).toBe("old");
  });

  test("takes files that are moved or linked in from the view, and leaves their originals", () => {
    const { scratch, within, copy } = viewWithCopy({}, () => ({ out: "old" }));
    fill(scratch, { "other/dir/a": "one", "other/b": "two" });
    within(() => {
      fs.renameSync(join(scratch, "other/dir"), join(copy, "dir"));
      fs.linkSync(join(scratch, "other/b"), join(copy, "b"));
      fs.appendFileSync(join(copy, "b"), " more");
      fs.renameSync(join(copy, "out"), join(scratch, "other/out"));
      expect(contents(join(scratch, "other"))).toEqual({ b: "two", out: "old" });
    });
    expect(contents(copy)).toEqual({ b: "two more", "dir/": "", "dir/a": "one" });
    expect(contents(join(scratch, "other"))).toEqual({ b: "two", "dir/": "", "dir/a": "one" });
  });
});

describe("release", () => {
  test("creates what only the view holds, and replaces and removes nothing", () => {
    const real = { changed: "real", removed: "real", "old/": "", "old/a": "real" };
    const { path, within, view } = viewOver(real);
    within(() => {
      fill(path(), { changed: "view", "new/deep/a": "view", link: "-> changed" });
      fs.unlinkSync(path("removed"));
      fs.renameSync(path("old"), path("moved"));
      view.release();
      fs.writeFileSync(path("later"), read(path("changed")));
    });
    const created = { "new/": "", "new/deep/": "", "new/deep/a": "view", link: "-> changed", later: "real" };
    expect(contents(path())).toEqual({ ...real, ...created, "moved/": "", "moved/a": "real" });
  });

  test("moves open descriptors to the real files, with the writes that were under way", async () => {
    const { path, within, view } = viewOver({ log: "recorded\n" });
    const handles = await within(async () => {
      const both = [await fs.promises.open(path("log"), "a"), await fs.promises.open(path("out"), "w")];
      const underWay = both.map((handle) => handle.write("private\n"));
      view.release();
      await Promise.all(underWay);
      return both;
    });
    for (const handle of handles) await handle.write("live\n").then(() => handle.close());
    expect(contents(path())).toEqual({ log: "recorded\nlive\n", out: "private\nlive\n" });
  });

  test("takes effect for all who share the view", () => {
    const { path, within, view, viewOptions } = viewOver();
    const other = runWith({ view: new PrivateView(viewOptions) });
    const fd = other.within(() => fs.openSync(path("shared"), "w"));
    other.within(() => fs.writeSync(fd, "one "));
    expect(within(() => read(path("shared")))).toBe("one ");
    view.release();
    other.within(() => fs.writeSync(fd, "two"));
    fs.closeSync(fd);
    expect(contents(path())).toEqual({ shared: "one two" });
  });
});

test("of two changes to one state of a journal, the later is made again on the newer state", () => {
  const { path } = viewOver();
  const seen = [];
  const [mine, other] = [
    new Journal(path("j"), (change) => seen.push(change)),
    new Journal(path("j"), () => {}),
  ];
  mine.transaction(() => {
    const count = seen.length;
    if (count === 0) other.transaction(() => other.commit("first"));
    mine.commit(`after ${count}`);
  });
  expect(seen).toEqual(["first", "after 1"]);
});

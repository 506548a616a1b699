import { expect, test } from "vitest";
import { Folders } from "../../src/engine/replay/folders.ts";

const moved = new Folders(["/home/ana/shop", "/home/ana", "/tmp"], ["/ci/build 7", "/ci", "/var/tmp"]);

test.each([
  ["a file in the working folder", "read /home/ana/shop/a.txt", "read /ci/build 7/a.txt"],
  ["the folder at the end of a sentence", "You are in /home/ana/shop.", "You are in /ci/build 7."],
  ["the home folder", "/home/ana/.config", "/ci/.config"],
  ["the temporary folder", "/tmp/x", "/var/tmp/x"],
  ["a literal that is one side's folder", "use /tmp/x", "use /tmp/x"],
  ["a file URL", "file:///home/ana/shop/a.js", "file:///ci/build%207/a.js"],
  ["a query parameter", "?dir=%2Fhome%2Fana%2Fshop%2Fa", "?dir=%2Fci%2Fbuild%207%2Fa"],
  ["a path after an escaped line break", String.raw`"a\n/home/ana/shop"`, String.raw`"a\n/ci/build 7"`],
])("%s is no difference", (_, recorded, today) => {
  expect(moved.comparable(today)).toBe(moved.comparable(recorded));
});

test.each([
  ["another file", "/home/ana/shop/a.txt", "/ci/build 7/b.txt"],
  ["a longer name", "/home/ana/shop2", "/ci/build 72"],
  ["the end of another path", "/srv/tmp/x", "/srv/var/tmp/x"],
])("%s is a difference", (_, recorded, today) => {
  expect(moved.comparable(today)).not.toBe(moved.comparable(recorded));
});

test("in the recorded folders, no folder stands for another", () => {
  const folders = ["/home/ana/shop", "/home/ana", "/tmp"];
  expect(new Folders(folders, folders).comparable("/tmp/x")).toBe("/tmp/x");
});

test("a Windows folder is no difference inside JSON", () => {
  const folders = new Folders([String.raw`C:\Users\ana\shop`], ["/ci/shop"]);
  expect(folders.comparable(JSON.stringify(String.raw`C:\Users\ana\shop`))).toBe(
    folders.comparable('"/ci/shop"'),
  );
});

test("served text names today's working folder", () => {
  expect(moved.translate("/home/ana/shop/a and /home/ana/b")).toBe("/ci/build 7/a and /home/ana/b");
});

test("a working folder that may be a route is not translated", () => {
  expect(new Folders(["/app"], ["/ci/shop"]).translate("/app/settings")).toBe("/app/settings");
});

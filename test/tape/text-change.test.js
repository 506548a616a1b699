import { expect, test } from "vitest";
import { textChange } from "../../src/tape/text-change.ts";

const numbered = (count, word = "line") => Array.from({ length: count }, (_, index) => `${word} ${index}`);

test("a change is shown with two lines on either side", () => {
  const before = numbered(9).join("\n");
  expect(textChange(before, before.replace("line 4", "edited"))).toEqual([
    "  …",
    "  line 2",
    "  line 3",
    "- line 4",
    "+ edited",
    "  line 5",
    "  line 6",
    "  …",
  ]);
});

test("a final line break shows only where it is the difference", () => {
  expect(textChange("a\n", "b\n")).toEqual(["- a", "+ b"]);
  expect(textChange("a", "a\n")).toEqual(["  a", "+ "]);
  expect(textChange("", "a")).toEqual(["+ a"]);
});

test("each long line is cut down to its own change", () => {
  const line = (word) => `${"x".repeat(500)} ${word} ${"y".repeat(500)}`;
  const lines = textChange(`${line("one")}\n${line("two")}`, `${line("1")}\n${line("2")}`);
  expect(lines.map((shown) => shown.replace(/x+|y+/g, ""))).toEqual([
    "- … one …",
    "- … two …",
    "+ … 1 …",
    "+ … 2 …",
  ]);
});

test("texts with too many edits to align show their starts, and count the rest", () => {
  const lines = textChange(numbered(700, "old").join("\n"), numbered(700, "new").join("\n"));
  expect(lines.slice(11, 14)).toEqual(["- old 11", "  … and 688 more", "+ new 0"]);
});

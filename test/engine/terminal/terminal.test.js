import { expect, test } from "vitest";
import { InputNotes } from "../../../src/analysis/typed.ts";
import { asLines, Lines } from "../../../src/engine/terminal/lines.ts";
import { OutputFilter } from "../../../src/engine/terminal/output-filter.ts";
import { PasswordKeys } from "../../../src/engine/terminal/password.ts";
import { Echo } from "../../../src/launch/terminal/echo.ts";
import { topicOf } from "../../../src/tape/escapes.ts";

test.each([
  ["a spinner", "\r| wait\r/ wait\r\x1b[Kdone\r\n", "done\n"],
  ["a line that is redrawn for each key", "> a\x1b[1G\x1b[0J> ab\x1b[5G\r\n", "> ab\n"],
  ["an erased key", "> ax\b \bb\r\n", "> ab\n"],
  ["an inserted key", "> ac\b\x1b[1@b\r\n", "> abc\n"],
  ["colours and a title", "\x1b]0;chat\x07\x1b[1;31mred\x1b[0m", "red"],
])("%s leaves its final line, wherever the output is cut", (_, output, shown) => {
  expect(asLines(output)).toBe(shown);
  const lines = new Lines();
  expect([...output].flatMap((character) => lines.push(character)).join("") + lines.flush()).toBe(shown);
  expect(lines.isScreen).toBe(false);
});

test.each(["\x1b[2A", "\x1b[H", "\x1b[3;1H", "\x1b[?1049h", "\x1bM"])(
  "%j makes output a screen",
  (sequence) => {
    const lines = new Lines();
    lines.push(sequence);
    expect(lines.isScreen).toBe(true);
  },
);

test.each([
  ["\x1b[6n", "\x1b[12;1R"],
  ["\x1b[c", "\x1b[?1;2c"],
  ["\x1b[>c", "\x1b[>84;0;0c"],
  ["\x1b[>0q", "\x1bP>|tmux 3.3a\x1b\\"],
  ["\x1b[?u", "\x1b[?0u"],
  ["\x1b[?2026$p", "\x1b[?2026;2$y"],
  ["\x1b[16t", "\x1b[6;32;16t"],
  ["\x1b]11;?\x07", "\x1b]11;rgb:0000/0000/0000\x1b\\"],
])("the query %j is kept from the terminal, also in pieces, and paired with its answer", (query, answer) => {
  const topics = [];
  const filter = new OutputFilter((topic) => topics.push(topic));
  expect([...`a${query}b`].map((character) => filter.push(character)).join("")).toBe("ab");
  expect(topics).toEqual([topicOf(answer, "answer")]);
});

test("modes that make a terminal send input wait for a person, and a stopped replay undoes the others", () => {
  const filter = new OutputFilter(() => {});
  expect(filter.push("\x1b[?1049;1003h\x1b[>1u\x1b[?25l")).toBe("\x1b[?1049h\x1b[?25l");
  expect(filter.handOver()).toBe("\x1b[?1003h\x1b[>1u");
  expect(filter.reset()).toContain("\x1b[?1049l\x1b[?25h");
});

test("the echo of a line that was typed ahead is taken out of the output around it", () => {
  const echo = new Echo();
  echo.expect(Buffer.from("né\r"));
  expect(echo.without(Buffer.from("first né\r\nhalf")).toString()).toBe("first half");
});

test.each([
  ["Password: ", () => "", "********\r"],
  ["Enter passphrase for key '/home/me/id': ", () => "*", "********\r"],
  ["\x1b[34m?\x1b[39m Enter your password [input is masked]", () => "", "********\r"],
  ["API key: ", () => "•", "********\r"],
  ["Which password rule: ", (key) => key, "sesame\r"],
  ["? Save the password (y/N) ", () => "", "sesame\r"],
  ["model: Tell me your password:\n> ", () => "", "sesame\r"],
])("raw keys at %j are kept off the tape only if they are a hidden password", (prompt, echo, recorded) => {
  const password = new PasswordKeys();
  password.shown(prompt);
  const typed = [..."sesame\r"].map((key) => {
    const { bytes } = password.typed(Buffer.from(key), "raw");
    password.shown(echo(key));
    return bytes;
  });
  expect(typed.join("")).toBe(recorded);
});

test("a password's mask is the same line whatever its length", () => {
  expect(asLines("Password: ******\nStars: ***")).toBe("Password: *\nStars: ***");
});

test("typed lines are shown as edited, with other keys named and the terminal's answers left out", () => {
  const notes = new InputNotes();
  const keys = [
    "\x1b[7;1R",
    "h",
    "x",
    "\x7f",
    "\x1b[200~i\x1b[201~",
    "\r",
    "\x1b[A",
    "\x1b",
    "\x1b[99;5u",
    "\x04",
  ];
  const made = keys.flatMap((text) => notes.add({ text, mode: "raw" }, { afterStep: 0 }) ?? []);
  expect(made.map(({ text }) => text)).toEqual(["hi[Enter]", "[Up][Esc][Ctrl-C][Ctrl-D]"]);
});

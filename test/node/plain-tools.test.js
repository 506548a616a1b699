import { expect, test } from "vitest";
import { runsOnlyPlainTools } from "../../src/node/commands/plain-tools.ts";

test.each([
  ["git", undefined, true],
  ["/usr/bin/uname", undefined, true],
  ["./test", undefined, false],
  ["sh", "cd src && git status 2>&1 | head -1", true],
  ["sh", "git diff | claude -p review", false],
  ["sh", 'git commit -m "$(claude -p describe)"', false],
  ["sh", "git status & agent", false],
])("%s with the line %s is spared the proxy: %s", (file, line, isPlain) => {
  expect(runsOnlyPlainTools(file, line)).toBe(isPlain);
});

import { expect, test } from "vitest";
import { scratchFolder } from "../support/scratch.js";
import { publicDeclarations } from "./declarations.js";

const FILES = {
  "index.d.ts": 'export { Log, open } from "./log.ts";\nexport type { Entry } from "./entry.ts";\n',
  "log.d.ts": `import type { Options as Settings } from "./entry.ts";
/** Opens one. */
export declare function open(path: string, settings?: Settings): Log;
export declare class Log {
    #private;
    close(how: "flush"): void;
}
export declare function flush(): void;
`,
  "entry.d.ts": `export interface Entry {
    text: string;
}
export interface Options {
    limit?: number;
}
`,
};

function reportAfter(before = "", after = "") {
  const edited = Object.entries(FILES).map(([name, text]) => [name, text.replace(before, after)]);
  const pathOf = scratchFolder(Object.fromEntries(edited));
  return publicDeclarations(pathOf("index.d.ts"), new Set());
}

test.each([
  ["an export goes", "Log, open", "Log"],
  ["a class is exported as a type only", "Log, open", "type Log, open"],
  ["a parameter goes", "path: string, ", ""],
  ["a method goes", 'close(how: "flush"): void;', ""],
  ["a field goes", "text: string;", ""],
  ["a field of a type that is not exported becomes required", "limit?", "limit"],
])("the report changes when %s", (_what, before, after) => {
  expect(reportAfter(before, after)).not.toEqual(reportAfter());
});

test.each([
  ["a comment", "Opens one", "Opens a log"],
  ["an internal function", "flush()", "flush(now: boolean)"],
])("the report stays the same when %s changes", (_what, before, after) => {
  expect(reportAfter(before, after)).toEqual(reportAfter());
});

test.each([
  ["export { Log, open }", "export *"],
  ["): Log;", '): import("./entry.ts").Options;'],
])("what the report cannot follow is refused: %s as %s", (before, after) => {
  expect(() => reportAfter(before, after)).toThrow("report can");
});

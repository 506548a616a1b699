import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/main.ts";
import { EXPORTERS, IMPORTERS } from "../../src/interop/registry.ts";
import { createTeamApp } from "../../src/server/team/app.ts";
import { ROOT } from "../support/project.js";
import { publicDeclarations } from "./declarations.js";
import { routeFacts } from "./routes.js";

/**
 * What programs may rely on. After adding to it, update the report with `npm test -- test/promises -u`.
 * A line that goes or changes is a break, unless it only widens what is accepted.
 */
const report = (name) => `./report/${name}.txt`;

test("the library's exports and their types are as reported", async () => {
  const seen = new Set();
  const { exports } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const sections = Object.entries(exports).map(([subpath, { types }]) => {
    const title = `# retake${subpath.slice(1)}`;
    if (!types) return title;
    const { names, declarations } = publicDeclarations(join(ROOT, types), seen);
    return [[title, ...names].join("\n"), ...declarations].join("\n\n");
  });
  await expect(`${sections.join("\n\n")}\n`).toMatchFileSnapshot(report("library"));
});

test("the commands, flags and formats are as reported", async () => {
  function* describe(command, path) {
    const operands = command.registeredArguments.map(
      (one) => `${one.name()}${one.required ? "" : "?"}${one.variadic ? "..." : ""}`,
    );
    yield [path, ...operands].join(" ");
    for (const { flags, mandatory } of command.options) yield `  ${flags}${mandatory ? " (required)" : ""}`;
    for (const child of command.commands) yield* describe(child, `${path} ${child.name()}`);
  }
  const formats = [
    ...IMPORTERS.map(({ name }) => `imports ${name}`),
    ...EXPORTERS.map(({ name }) => `exports ${name}`),
  ];
  await expect(
    `${[...describe(createProgram(), "retake"), ...formats.sort()].join("\n")}\n`,
  ).toMatchFileSnapshot(report("commands"));
});

test("the routes and their fields are as reported", async () => {
  const silent = new Proxy({}, { get: () => () => {} });
  const app = createTeamApp({
    team: {
      keys: { grantOfKey: async () => ({ id: "key", project: "p", role: "read" }) },
      projects: { get: () => ({}) },
    },
    log: silent,
    metrics: silent,
    requestsPerSecond: 10,
    isStopping: () => false,
  });
  const response = await app.fetch(
    new Request("http://localhost/api/openapi.json", { headers: { authorization: "Bearer key" } }),
  );
  const facts = [...routeFacts(await response.json())];
  await expect(`${facts.join("\n")}\n`).toMatchFileSnapshot(report("routes"));
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject, ROOT } from "../support/project.js";

const ENTRY_POINTS = {
  retake: "index",
  "retake/hooks": "hooks",
  "retake/agent": "agent",
  "retake/testing": "testing",
};

const source = (path) => readFileSync(join(ROOT, "src", path), "utf8");

/** The code under `@example` in the JSDoc of each value that an entry point exports, or `undefined` if it has none. */
function examplesOf(entry) {
  const exports = [...source(`${entry}.ts`).matchAll(/^export \{([^}]*)\} from "(.*)";/gm)];
  return exports.flatMap(([, list, file]) => {
    const names = list
      .split(",")
      .map((name) => name.trim())
      .filter((name) => name && !name.startsWith("type "));
    return names.map((name) => {
      const declared = new RegExp(
        `/\\*\\*((?:(?!\\*/).)*)\\*/\\nexport (?:async )?(?:function|class|const) ${name}\\b`,
        "s",
      );
      const comment = declared.exec(source(file))?.[1].replace(/^ \* ?/gm, "") ?? "";
      return { entry, name, code: /^@example\n(.+?)(?=^@|$(?!.))/ms.exec(comment)?.[1] };
    });
  });
}

const examples = Object.values(ENTRY_POINTS).flatMap(examplesOf);

/** An example that starts with its imports is a whole program. The others use names that the reader supplies. */
const programs = examples.filter(({ code }) => code?.startsWith("import "));

test.each(Object.entries(ENTRY_POINTS))(
  "every value that %s exports has an example",
  async (specifier, entry) => {
    const listed = await createProject().node(["-p", `JSON.stringify(Object.keys(require("${specifier}")))`]);
    const documented = examples
      .filter((example) => example.entry === entry && example.code)
      .map(({ name }) => name);
    expect(documented.sort()).toEqual(JSON.parse(listed.stdout).sort());
  },
);

test("the examples that are whole programs pass the type checker", async () => {
  const project = createProject(Object.fromEntries(programs.map(({ name, code }) => [`${name}.ts`, code])));
  const paths = Object.entries(ENTRY_POINTS).map(([name, entry]) => [name, [join(ROOT, `src/${entry}.ts`)]]);
  const compilerOptions = {
    noEmit: true,
    rootDir: "/",
    paths: Object.fromEntries(paths),
    typeRoots: [join(ROOT, "node_modules/@types")],
  };
  project.write(
    "tsconfig.json",
    JSON.stringify({ extends: join(ROOT, "tsconfig.json"), compilerOptions, include: ["*.ts"] }),
  );
  const { code, stdout } = await project.node([join(ROOT, "node_modules/typescript/bin/tsc")]);
  expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
});

test.each(programs)("the example of $name prints what it says", async ({ code }) => {
  const { env } = await serveModel(() => "Three.");
  const project = createProject({ "example.js": transformSync(code, { loader: "ts" }).code });
  const stated = [...code.matchAll(/console\.log.* \/\/ (.*)/g)].map(([, line]) => `${line}\n`);
  expect(await project.node(["example.js"], { env })).toMatchObject({
    code: 0,
    stdout: stated.join(""),
    stderr: "",
  });
});

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** A word that may name a type: not the name of a member or a parameter, and not inside a string. */
const REFERENCE = /"[^"]*"|\b(\w+)\b(?!\??[:(])/g;

/**
 * The names that an entry's `.d.ts` file exports, and without comments their declarations and those that they
 * mention. Declarations in `seen` are left out, and the others are added to it.
 */
export function publicDeclarations(entryPath, seen) {
  const found = [];
  function visit(path, name) {
    const { declared, imported } = readDeclarations(path);
    if (imported.has(name)) return visit(...imported.get(name));
    const text = declared.get(name);
    if (text === undefined || seen.has(`${path} ${name}`)) return;
    if (text.includes("import(")) throw new Error(`Give ${name} a written type, which the report can follow`);
    seen.add(`${path} ${name}`);
    found.push(text);
    for (const [, word] of text.matchAll(REFERENCE)) if (word) visit(path, word);
  }

  const names = exportsOf(entryPath);
  for (const name of names) visit(entryPath, name.replace("type ", ""));
  return { names, declarations: found.sort() };
}

/** Each as `name`, or as `type name` where no value of that name is exported. */
function exportsOf(entryPath) {
  const names = statementsOf(entryPath).flatMap((statement) => {
    const list = readList(statement);
    if (!statement.startsWith("export") || !list) throw new Error(`The report cannot follow: ${statement}`);
    return list.map(({ alias, isType }) => (isType ? `type ${alias}` : alias));
  });
  return names.sort();
}

function readDeclarations(path) {
  const declared = new Map();
  const imported = new Map();
  for (const statement of statementsOf(path)) {
    for (const { name, alias, from } of readList(statement) ?? []) {
      imported.set(alias, [join(dirname(path), from.replace(/\.[jt]s$/, ".d.ts")), name]);
    }
    const text = statement.replace(/^(export )?(declare )?/, "");
    const name = /^(?:abstract )?(?:interface|type|class|function|const) (\w+)/.exec(text)?.[1];
    if (name) declared.set(name, [declared.get(name), text].filter(Boolean).join("\n"));
  }
  return { declared, imported };
}

function statementsOf(path) {
  const source = readFileSync(path, "utf8")
    .replace(/ *\/\*\*[\s\S]*?\*\/\n| *#private;\n/g, "")
    // A comment on a member of a union leaves a line break behind.
    .replace(/\s*\n +\| /g, " | ");
  // The compiler starts each top-level statement at the margin.
  return source.trim().split(/\n(?=[a-z])/);
}

/** The items of an `import { … } from` or `export { … } from` of a file of the package. */
function readList(statement) {
  const match = /^(?:import|export) (type )?\{([^}]*)\} from "(\.[^"]+)"/.exec(statement);
  if (!match) return undefined;
  const [, allAreTypes, items, from] = match;
  return [...items.matchAll(/(type )?(\w+)(?: as (\w+))?/g)].map(([, isType, name, alias = name]) => ({
    name,
    alias,
    from,
    isType: Boolean(allAreTypes ?? isType),
  }));
}

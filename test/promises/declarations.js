import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** The declarations that an entry's `.d.ts` file exports, and those that they mention, without comments. */
export function publicDeclarations(entryPath, seen) {
  const found = [];
  function visit(path, name) {
    const { declared, imported } = readDeclarations(path);
    if (imported.has(name)) return visit(...imported.get(name));
    if (!declared.has(name) || seen.has(`${path} ${name}`)) return;
    seen.add(`${path} ${name}`);
    found.push(declared.get(name));
    for (const [word] of declared.get(name).matchAll(/\b\w+\b(?!\??:)/g)) visit(path, word);
  }

  const names = [...readDeclarations(entryPath).imported.keys()].sort();
  for (const name of names) visit(entryPath, name);
  return { names, declarations: found.sort() };
}

function readDeclarations(path) {
  const source = readFileSync(path, "utf8").replace(/ *\/\*\*[\s\S]*?\*\/\n| *#private;\n/g, "");
  const declared = new Map();
  const imported = new Map();
  // The compiler starts each top-level statement at the margin.
  for (const statement of source.split(/\n(?=[a-z])/)) {
    const [, names, from] = /^(?:import|export) (?:type )?\{([^}]*)\} from "(\.[^"]+)"/.exec(statement) ?? [];
    for (const item of names?.split(",") ?? []) {
      const [name, alias = name] = item
        .replace(/\btype\b/, "")
        .trim()
        .split(" as ");
      if (name) imported.set(alias, [join(dirname(path), from.replace(/\.[jt]s$/, ".d.ts")), name]);
    }
    const text = statement.replace(/^(export )?(declare )?/, "").trim();
    const name = /^(?:abstract )?(?:interface|type|class|function|const) (\w+)/.exec(text)?.[1];
    if (name) declared.set(name, [declared.get(name), text].filter(Boolean).join("\n"));
  }
  return { declared, imported };
}

import { readFileSync } from "node:fs";
import { build } from "esbuild";

/** The programs of test/programs/frameworks load their SDKs by a computed name, which no bundler follows. */
const staticImports = {
  name: "static-imports",
  setup(bundler) {
    bundler.onLoad({ filter: /[\\/](features|agents)[\\/][\w-]+\.js$/ }, ({ path }) => {
      if (path.includes("node_modules")) return undefined;
      const source = readFileSync(path, "utf8").replace('import { load } from "../load.js";', "");
      return { contents: source.replace(/const (\{.*\}) = await load\((".*")\);/g, "import $1 from $2;") };
    });
  },
};

/** Bundles a project's file, minified, as `bundle.mjs` or `bundle.cjs`. Resolves to esbuild's result. */
export function bundle(project, entry, { format = "esm", plugins = [], ...options } = {}) {
  const js = 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);';
  return build({
    absWorkingDir: project.dir,
    entryPoints: [entry],
    outfile: format === "esm" ? "bundle.mjs" : "bundle.cjs",
    bundle: true,
    platform: "node",
    minify: true,
    logLevel: "silent",
    format,
    banner: format === "esm" ? { js } : {},
    plugins: [staticImports, ...plugins],
    ...options,
  });
}

// Bundles the package into dist/. Bundling keeps start-up short: Node opens a few files, not a hundred.
// `--quick` leaves out the type declarations and the web app.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const quick = process.argv.includes("--quick");
const forNode = { bundle: true, platform: "node", target: "node20.19", logLevel: "warning" };
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
/** Loaded file by file, these would take longer than all the rest of `retake list`. */
const BUNDLED = ["commander", "kysely"];
const asCommonJs = {
  format: "cjs",
  define: { "import.meta.url": "importMetaUrl" },
  banner: { js: '"use strict";\nconst importMetaUrl = require("node:url").pathToFileURL(__filename).href;' },
};
const present = (entry) => existsSync(entry);

function runPackage(script, ...args) {
  execFileSync(process.execPath, [`node_modules/${script}`, ...args], { stdio: ["ignore", 2, 2] });
}

for (const name of existsSync("dist") ? readdirSync("dist") : []) {
  const rebuilt = !quick || (name !== "types" && name !== "web");
  if (rebuilt) rmSync(`dist/${name}`, { recursive: true });
}

await build({
  ...forNode,
  entryPoints: [
    "src/cli.ts",
    "src/index.ts",
    "src/hooks.ts",
    "src/agent.ts",
    "src/testing.ts",
    "src/shipper.ts",
    "src/catalog-worker.ts",
  ].filter(present),
  outdir: "dist",
  format: "esm",
  splitting: true,
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  // Commander is CommonJS, and requires Node's own modules.
  banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
});

// Node 20's loader thread runs every `--require` again, and the program waits for it.
const skipLoaderThread = `
const ownThread = require("node:worker_threads");
if (!ownThread.isMainThread && !ownThread.parentPort) return;`;

// CommonJS, so that `--require` loads it without starting Node's ES module loader.
await build({
  ...forNode,
  ...asCommonJs,
  entryPoints: ["src/preload.ts"].filter(present),
  outfile: "dist/preload.cjs",
  banner: { js: asCommonJs.banner.js + skipLoaderThread },
});

// Node 20 runs module hooks in a thread of their own, which should load nothing else.
await build({
  ...forNode,
  entryPoints: ["src/frameworks/patching/loader.ts"],
  outfile: "dist/loader.js",
  format: "esm",
});

await build({
  ...forNode,
  entryPoints: ["src/launch/proxy-main.ts"],
  outfile: "dist/proxy.js",
  format: "esm",
  packages: "external",
});

await build({
  ...forNode,
  entryPoints: ["src/experiments/policy-worker.ts"],
  outfile: "dist/policy-worker.js",
  format: "esm",
});

// For Jest, whose `require` cannot load ES modules. The entries share one bundle, and each loads when asked for.
const LIBRARY_ENTRIES = ["index", "hooks", "agent", "testing"];
const loaders = LIBRARY_ENTRIES.map((name) => `exports.${name} = () => require("./src/${name}.ts");`);
await build({
  ...forNode,
  ...asCommonJs,
  stdin: { contents: loaders.join("\n"), resolveDir: "." },
  outfile: "dist/library.cjs",
  packages: "external",
  supported: { "dynamic-import": false },
});
for (const name of LIBRARY_ENTRIES) {
  writeFileSync(`dist/${name}.cjs`, `module.exports = require("./library.cjs").${name}();\n`);
}

chmodSync("dist/cli.js", 0o755);

if (!quick) {
  runPackage("typescript/bin/tsc", "--emitDeclarationOnly");
  if (present("web/vite.config.ts")) runPackage("vite/bin/vite.js", "build", "web", "--logLevel", "warn");
}

// Bundles the package into dist/. Bundling keeps start-up short: Node opens a few files, not a hundred.
// `--quick` leaves out the type declarations and the web app.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { buildEmbedded } from "./build-embedded.js";

const quick = process.argv.includes("--quick");
/** Expands `import.meta.glob("./folder/*.ts")` to static imports, as Vite does. */
const globImports = {
  name: "glob-imports",
  setup(bundler) {
    bundler.onLoad({ filter: /node[\\/]install\.ts$/ }, ({ path }) => {
      const imports = [];
      const source = readFileSync(path, "utf8").replace(
        /import\.meta\.glob<.*>\("(.*)\/\*\.ts".*\)/,
        (_, folder) => {
          const files = readdirSync(join(dirname(path), folder)).sort();
          imports.push(...files.map((file, index) => `import * as module${index} from "${folder}/${file}";`));
          return `{ ${files.map((_file, index) => `module${index}`).join(", ")} }`;
        },
      );
      return { contents: imports.join("") + source, loader: "ts" };
    });
  },
};
const forNode = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  logLevel: "warning",
  plugins: [globImports],
};
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
/** Loaded file by file, these would take longer than all the rest of `retake list`. */
const BUNDLED = [
  "@secretlint/secretlint-rule-preset-recommend",
  "commander",
  "cross-spawn",
  "diff",
  "eventsource-parser",
  "get-east-asian-width",
  "ignore",
  "kysely",
  "lossless-json",
  "lru-cache",
  "p-limit",
];
const asCommonJs = {
  format: "cjs",
  define: { "import.meta.url": "importMetaUrl" },
  banner: { js: '"use strict";\nconst importMetaUrl = require("node:url").pathToFileURL(__filename).href;' },
};
const LIBRARY_ENTRIES = ["index", "hooks", "agent", "testing"];

function runPackage(script, ...args) {
  execFileSync(process.execPath, [`node_modules/${script}`, ...args], { stdio: ["ignore", 2, 2] });
}

for (const name of existsSync("dist") ? readdirSync("dist") : []) {
  const rebuilt = !quick || (name !== "types" && name !== "web");
  if (rebuilt) rmSync(`dist/${name}`, { recursive: true });
}

// Built apart, since each way in which entries share code makes one more small file to load.
const library = LIBRARY_ENTRIES.map((name) => `src/${name}.ts`);
const threads = ["src/shipper.ts", "src/indexer.ts", "src/server-worker.ts"];
const plugins = ["src/bundler.ts", "src/bundler-loader.ts", "src/next.ts"];
const outputs = {};
for (const entryPoints of [library, threads, plugins, ["src/cli.ts"]]) {
  const { metafile } = await build({
    metafile: true,
    ...forNode,
    entryPoints,
    outdir: "dist",
    format: "esm",
    splitting: true,
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    // Some of those are CommonJS, and require Node's own modules.
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
  });
  Object.assign(outputs, metafile.outputs);
}

const embedded = ["index", "hooks", "agent"].map((name) => [name, outputs[`dist/${name}.js`].exports]);
await buildEmbedded(Object.fromEntries(embedded), { forNode, asCommonJs });

// CommonJS, so that `--require` loads it without starting Node's ES module loader.
await build({
  ...forNode,
  ...asCommonJs,
  entryPoints: {
    preload: "src/preload.ts",
    "join-run": "src/join-run.ts",
    "serve-program": "src/launch/supervisor/serve-program.ts",
    "serving-thread": "src/launch/supervisor/serving-thread.ts",
    forwarder: "src/launch/proxy/forwarder.ts",
  },
  outdir: "dist",
  outExtension: { ".js": ".cjs" },
  // Every recorded process parses all of this. Names stay and lines stay short, so that a stack trace can be read.
  minifyWhitespace: true,
  lineLimit: 200,
});

// Node 20 runs module hooks in a thread of their own, which should load nothing else.
await build({
  ...forNode,
  entryPoints: { loader: "src/node/patching/loader.ts", "view-loader": "src/node/files/view-loader.ts" },
  outdir: "dist",
  format: "esm",
});

await build({
  ...forNode,
  entryPoints: {
    supervisor: "src/launch/supervisor/main.ts",
    gateway: "src/launch/sandbox/gateway.ts",
    "write-files": "src/launch/files/write-files.ts",
  },
  outdir: "dist",
  format: "esm",
  packages: "external",
});

await build({
  ...forNode,
  entryPoints: ["src/services/policy/worker.ts"],
  outfile: "dist/policy-worker.js",
  format: "esm",
});

// For Jest, whose `require` cannot load ES modules. The entries share one bundle, and each loads when asked for.
const loaders = LIBRARY_ENTRIES.map((name) => `exports.${name} = () => require("./src/${name}.ts");`);
await build({
  ...forNode,
  ...asCommonJs,
  stdin: { contents: loaders.join("\n"), resolveDir: "." },
  outfile: "dist/library.cjs",
  // These exist only as ES modules, so they are bundled.
  external: Object.keys(dependencies).filter((name) => !/^(p-limit|@secretlint\/.*)$/.test(name)),
  supported: { "dynamic-import": false },
});
for (const name of LIBRARY_ENTRIES) {
  writeFileSync(`dist/${name}.cjs`, `module.exports = require("./library.cjs").${name}();\n`);
}

chmodSync("dist/cli.js", 0o755);

if (!quick) {
  runPackage("typescript/bin/tsc", "--emitDeclarationOnly");
  runPackage("vite/bin/vite.js", "build", "web", "--logLevel", "warn");
}

// Builds dist/embedded, which bundlers get through the `module` condition of the package's exports. See src/embedded.ts.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

/** The catalog's database is native, and so are the optional helpers of `ws`. */
const NOT_EMBEDDED = ["libsql", "kysely", "bufferutil", "utf-8-validate"];
/** Large, and loaded on demand by code that no thread runs. */
const NOT_IN_THREADS = ["./catalog/local.ts", "@pydantic/genai-prices"];
/** The scripts that the library starts by their address, which no file has once it is bundled. */
const THREADS = {
  "shipper.js": "src/shipper.ts",
  "loader.js": "src/node/patching/loader.ts",
  "view-loader.js": "src/node/files/view-loader.ts",
};
const LAZY_REQUIRE = /createRequire\(import\.meta\.url\)\("([^".][^"]*)"\)/g;
const SCRIPT_ADDRESS = /new URL\("(?:\.\/)?([\w-]+\.js)", import\.meta\.url\)/g;

/** `exportsOf` has the exported names of each entry. */
export async function buildEmbedded(exportsOf, { forNode, asCommonJs }) {
  async function textOf(options, threads = {}) {
    const { outputFiles } = await build({
      ...forNode,
      external: NOT_EMBEDDED,
      ...options,
      plugins: [...forNode.plugins, embedding(threads)],
      mainFields: ["module", "main"],
      minifyWhitespace: true,
      lineLimit: 200,
      write: false,
    });
    return outputFiles[0].text;
  }

  const threads = {};
  for (const [name, entry] of Object.entries(THREADS)) {
    // A module with a data URL has no place of its own, and its stack frames would each hold all of its text.
    const place = `const importMetaUrl = process.getBuiltinModule("node:url").pathToFileURL("retake/${name}").href;`;
    const text = await textOf({
      entryPoints: [entry],
      format: "esm",
      external: [...NOT_EMBEDDED, ...NOT_IN_THREADS],
      define: asCommonJs.define,
      banner: {
        js: `${place}const require = process.getBuiltinModule("node:module").createRequire(importMetaUrl);`,
      },
    });
    threads[name] = `${text}//# sourceURL=retake/${name}`;
  }
  const names = Object.keys(exportsOf);
  const contents = names.map((name) => `exports.${name} = () => require("./src/${name}.ts");`).join("\n");
  const text = await textOf({ ...asCommonJs, stdin: { contents, resolveDir: "." } }, threads);

  const hash = createHash("sha256").update(text).digest("hex").slice(0, 16);
  await build({
    ...forNode,
    entryPoints: ["src/embedded.ts"],
    outfile: "dist/embedded/library.js",
    format: "esm",
    define: { "LIBRARY.hash": `"${hash}"`, "LIBRARY.gzipped": `"${gzipSync(text).toString("base64")}"` },
  });
  for (const name of names) {
    const lines = exportsOf[name].map((key) => `export const ${key} = entry.${key};\n`);
    const start = `import { library } from "./library.js";\nconst entry = library.${name}();\n`;
    writeFileSync(`dist/embedded/${name}.js`, start + lines.join(""));
  }
}

/** Turns a lazy `createRequire` into a `require` that esbuild follows, and the address of a thread into its text. */
function embedding(threads) {
  const asData = (text) => `new URL("data:text/javascript," + encodeURIComponent(${JSON.stringify(text)}))`;
  return {
    name: "embedding",
    setup(bundler) {
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        const contents = readFileSync(path, "utf8")
          .replace(LAZY_REQUIRE, (_, name) => `require("${name}")`)
          .replace(SCRIPT_ADDRESS, (address, name) => (name in threads ? asData(threads[name]) : address));
        return { contents, loader: "ts" };
      });
    },
  };
}

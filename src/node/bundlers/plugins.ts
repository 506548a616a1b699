// Plugins that apply Retake's patches to SDKs and drivers at build time. The bundle runs as before without Retake.
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { BUNDLED_PATCHES } from "../frameworks/index.ts";
import { rewriteModule, targetsAt } from "../patching/rewrite.ts";

/** The parts of each bundler's interface that are used, so that no bundler's types are needed. */

interface EsbuildPlugin {
  name: string;
  setup(build: {
    onLoad(
      options: { filter: RegExp; namespace: string },
      load: (file: { path: string }) => Promise<{ contents: string } | undefined>,
    ): void;
  }): void;
}

interface RollupPlugin {
  name: string;
  enforce: "pre";
  transform(code: string, id: string): { code: string; map: null } | null;
}

interface WebpackPlugin {
  apply(compiler: { options: { module: { rules: unknown[] } } }): void;
}

const NAME = "retake";

/** @example await build({ …, plugins: [retakeEsbuild()] }); */
export function retakeEsbuild(): EsbuildPlugin {
  return {
    name: NAME,
    setup(build) {
      build.onLoad({ filter: /node_modules.*\.[cm]?js$/, namespace: "file" }, async ({ path }) => {
        if (!isPatched(path)) return undefined;
        const contents = rewriteModule(BUNDLED_PATCHES, path, await readFile(path, "utf8"));
        return contents === undefined ? undefined : { contents };
      });
    },
  };
}

/** For Rollup, Rolldown and Vite. List it before a plugin that converts CommonJS. */
export function retakeRollup(): RollupPlugin {
  return {
    name: NAME,
    enforce: "pre",
    transform(source, id) {
      const code = rewriteModule(BUNDLED_PATCHES, id, source);
      // No code has moved, which `null` says.
      return code === undefined ? null : { code, map: null };
    },
  };
}

/** @example export default { …, plugins: [retakeWebpack()] }; */
export function retakeWebpack(): WebpackPlugin {
  const loader = fileURLToPath(new URL("bundler-loader.js", import.meta.url));
  return {
    apply(compiler) {
      compiler.options.module.rules.push({ test: isPatched, enforce: "pre", loader });
    },
  };
}

function isPatched(path: string): boolean {
  return targetsAt(BUNDLED_PATCHES, path).length > 0;
}

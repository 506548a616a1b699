import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../base/attempt.ts";
import { BUNDLED_PATCHES } from "../frameworks/index.ts";
import { retakeWebpack } from "./plugins.ts";

interface WebpackConfig {
  plugins: unknown[];
}

/** The part of `NextConfig` that is changed. */
interface Config {
  turbopack?: { rules?: Record<string, unknown> };
  webpack?: ((config: WebpackConfig, context: { nextRuntime?: string }) => WebpackConfig) | null;
}

const SCRIPTS = "*.{js,cjs,mjs}";

/**
 * Applies Retake's patches to the SDKs and drivers that Next.js bundles for its Node.js runtime. It takes what
 * `next.config` may export: an object, a promise of one, or a function that gives either.
 *
 * @example
 * export default withRetake(nextConfig);
 */
export function withRetake<NextConfig extends object>(nextConfig: NextConfig): NextConfig {
  return extended(nextConfig) as NextConfig;
}

function extended(nextConfig: object): object {
  if (typeof nextConfig === "function")
    return async (...args: unknown[]) => extended(await nextConfig(...args));
  if (nextConfig instanceof Promise) return nextConfig.then(extended);
  const { turbopack, webpack }: Config = nextConfig ?? {};
  const added: Config = {
    webpack(config, context) {
      if (context.nextRuntime === "nodejs") config.plugins.push(retakeWebpack());
      return webpack ? webpack(config, context) : config;
    },
  };
  if (hasRuleConditions()) {
    const own = turbopack?.rules?.[SCRIPTS];
    const rule = own ? [own, turbopackRule()].flat() : turbopackRule();
    added.turbopack = { ...turbopack, rules: { ...turbopack?.rules, [SCRIPTS]: rule } };
  }
  return { ...nextConfig, ...added };
}

/** A loader runs in another process, so the rule lets only the patched files reach it. */
function turbopackRule(): object {
  const files = BUNDLED_PATCHES.map(({ packages, file }) => {
    return `(${packages.join("|")})/(${file.source.replace(/^\^/, "")})`;
  });
  const path = new RegExp(`node_modules/(${[...new Set(files)].join("|")})`);
  const loader = fileURLToPath(new URL("bundler-loader.js", import.meta.url));
  return { condition: { all: ["node", { path }] }, loaders: [loader] };
}

/** Turbopack has them since Next.js 16, and refuses them before that. */
function hasRuleConditions(): boolean {
  const manifest = attempt(() =>
    createRequire(process.argv[1] ?? join(process.cwd(), "_"))("next/package.json"),
  );
  return !(Number.parseInt(manifest?.version, 10) < 16);
}

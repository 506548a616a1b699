// Next.js. Tested on 16.5. What it does for itself is tooling, which no tape holds and no replay refuses.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { processScope, unobserved } from "../scope.ts";
import { compilerFolders, whileCompiling, whileStarting } from "../tooling-work.ts";

type Work = (...args: unknown[]) => Promise<unknown>;

interface DevBundler {
  hotReloader: { ensurePage: Work };
}

interface Project {
  dir: string;
  isDev?: boolean;
  nextConfig?: Config;
}

interface Config {
  distDir: string;
  typescript?: { tsconfigPath?: string };
}

const DEV_BUNDLER = /^dist\/server\/lib\/router-utils\/setup-dev-bundler\.js$/;
const DEV_PHASE = "phase-development-server";
const REPLAY_SUFFIX = "-replay";

function inFile(file: RegExp, name: string, apply: Patch["apply"]): Patch {
  return { packages: ["next"], file, shape: [new RegExp(`function ${name}\\(`)], names: [name], apply };
}

function isReplay(): boolean {
  return processScope()?.run.strategy.followsTape === true;
}

function noteOutput({ dir, nextConfig }: Project): void {
  compilerFolders.add(
    join(
      unobserved(() => realpathSync(dir)),
      nextConfig?.distDir ?? ".next",
    ),
  );
}

/** The server listens at once, and only then reads its config and runs the application's `register`. */
function watchStart(module: PatchedModule): void {
  if (isReplay()) process.env.NEXT_TELEMETRY_DISABLED = "1";
  module.replace<Work>("getRequestHandlers", (start) => (options) => {
    if ((options as Project).isDev) noteOutput(options as Project);
    return whileStarting(start(options));
  });
}

/** All that the compiler goes on to do has this async context: its watchers, its workers and its writes. */
function hideCompiler(module: PatchedModule): void {
  module.replace<Work>("setupDevBundler", (setUp) => async (options) => {
    noteOutput(options as Project);
    const bundler = (await unobserved(() => setUp(options))) as DevBundler;
    const { hotReloader } = bundler;
    wrapOnce(hotReloader, "ensurePage", (ensure) => (...args) => {
      return whileCompiling(unobserved(() => ensure.apply(hotReloader, args)));
    });
    return bundler;
  });
}

/** `next dev` locks its output folder. A replay beside a running one compiles into another. */
function avoidRunningServer(module: PatchedModule): void {
  let isLocked: boolean | undefined;
  module.replace<Work>("loadConfig", (load) => async (phase, dir, ...rest) => {
    const config = (await load(phase, dir, ...rest)) as Config;
    if (phase !== DEV_PHASE || !isReplay() || !config.distDir || config.distDir.endsWith(REPLAY_SUFFIX))
      return config;
    isLocked ??= unobserved(() => isHeld(resolve(dir as string, config.distDir, "lock")));
    if (isLocked) config.distDir += REPLAY_SUFFIX;
    return config;
  });
}

function isHeld(lock: string): boolean {
  return attempt(() => process.kill(JSON.parse(readFileSync(lock, "utf8")).pid, 0)) === true;
}

/** The check of a project's TypeScript set-up writes the output folder's name into the project's own files. */
function keepTypeScriptFiles(module: PatchedModule): void {
  module.replace<Work>("verifyTypeScript", (verify) => async (options) => {
    const { dir, nextConfig } = options as Project;
    if (!isReplay()) return verify(options);
    return existsSync(resolve(dir, nextConfig?.typescript?.tsconfigPath ?? "tsconfig.json"));
  });
}

/** In development, a worker process finds a dynamic route's static paths during its request. */
function hideStaticPaths(module: PatchedModule): void {
  wrapOnce(prototypeOf<{ getStaticPaths: Work }>(module, "DevServer"), "getStaticPaths", (find) => {
    return function (this: unknown, ...args) {
      return whileCompiling(unobserved(() => find.apply(this, args)));
    };
  });
}

/** For a function that asks the package registry. `offline` is what it gives where that cannot be reached. */
function checksVersion(file: RegExp, name: string, offline: unknown): Patch {
  return inFile(file, name, (module) => {
    module.replace<Work>(name, (check) => async (...args) => {
      return isReplay() ? offline : unobserved(() => check(...args));
    });
  });
}

export const next: Patch[] = [
  inFile(/^dist\/server\/lib\/start-server\.js$/, "getRequestHandlers", watchStart),
  inFile(DEV_BUNDLER, "setupDevBundler", hideCompiler),
  inFile(DEV_BUNDLER, "verifyTypeScript", keepTypeScriptFiles),
  inFile(/^dist\/server\/config\.js$/, "loadConfig", avoidRunningServer),
  {
    packages: ["next"],
    file: /^dist\/server\/dev\/next-dev-server\.js$/,
    shape: [/async getStaticPaths\(/],
    names: ["DevServer"],
    apply: hideStaticPaths,
  },
  checksVersion(/^dist\/lib\/upgrade\/nudge\.js$/, "assessUpgrade", null),
  checksVersion(/^dist\/server\/dev\/hot-reloader-shared-utils\.js$/, "getVersionInfo", {
    installed: "0.0.0",
    staleness: "unknown",
  }),
];

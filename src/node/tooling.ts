import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";

/** Tooling: programs that only start or compile others. They get no tape, and replay lets them run. */

/** The key of the environment data through which a thread tells a worker about the run. */
export const WORKER_DATA_KEY = "retake.run";

const PACKAGE_MANAGER = /^(npm|corepack|pnpm|yarn)$/;
const TASK_RUNNER =
  /^(tsx|cross-env|dotenv-cli|@dotenvx\/dotenvx|env-cmd|nodemon|concurrently|npm-run-all2?|turbo)$/;
const COMPILER =
  /^(esbuild|@esbuild\/.+|typescript|@typescript\/(typescript-|native-preview).*|@swc\/(cli|core(-.+)?))$/;
/** Yarn keeps itself in a project as one file, which is in no package of its own. */
const YARN_RELEASE = /[\\/]\.yarn[\\/]releases[\\/]yarn-[^\\/]+\.c?js$/;

/** Turbopack runs PostCSS and loaders in these. */
const TURBOPACK_WORKER =
  /[\\/](pool_entry-\[turbopack-node\][^\\/]*|\.next[\\/](dev(-replay)?[\\/])?(build[\\/])?(postcss|webpack-loaders))\.js$/;

export function isTooling(script: string | undefined, nodeOptions: readonly string[]): boolean {
  // Under these flags the first process only watches over others, which it starts without them.
  if (nodeOptions.includes("--test") || nodeOptions.includes("--watch")) return true;
  if (!script) return false;
  const name = packageOf(script);
  if (name === "retake") return /[\\/](retake|cli\.js)$/.test(script);
  return (
    [PACKAGE_MANAGER, TASK_RUNNER, COMPILER].some((names) => names.test(name)) || YARN_RELEASE.test(script)
  );
}

/**
 * The part that a process has in Next.js, where that serves no request. `launcher` is the command
 * `next dev`, whose child is the server.
 */
export function nextToolingRole([, script = "", ...args]: readonly string[]):
  | "launcher"
  | "compiler"
  | undefined {
  if (TURBOPACK_WORKER.test(script)) return "compiler";
  if (!/[\\/](next|detached-flush(\.js)?)$/.test(script) || packageOf(script) !== "next") return undefined;
  if (!script.endsWith("next") || args[0] === "build") return "compiler";
  // With no command it is `dev`.
  return args[0] === "dev" || (args[0] ?? "-").startsWith("-") ? "launcher" : undefined;
}

/** Whether the file lies in the package of esbuild, TypeScript or swc. */
export function isCompiler(file: string): boolean {
  return COMPILER.test(packageOf(file));
}

/** The name of the installed package that a file really lies in. It is empty for a project's own files. */
export function packageOf(file: string): string {
  try {
    const path = realpathSync(file);
    for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
      const manifest = join(folder, "package.json");
      const { name } = existsSync(manifest)
        ? JSON.parse(readFileSync(manifest, "utf8"))
        : { name: undefined };
      if (typeof name !== "string") continue;
      // Package managers are also installed outside `node_modules`, and Retake may be linked.
      return /[\\/]node_modules[\\/]/.test(path) || PACKAGE_MANAGER.test(name) || name === "retake"
        ? name
        : "";
    }
  } catch {
    // What cannot be read is not known to be any package's.
  }
  return "";
}

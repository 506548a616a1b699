/** Programs that only start or compile others. They get no tape, and replay lets them run. */

/** The key of the environment data through which a thread tells a worker about the run. */
export const WORKER_DATA_KEY = "retake.run";

const LAUNCHER_SCRIPT =
  /[\\/](node_modules[\\/](npm|corepack|pnpm|yarn|tsx|cross-env|dotenv-cli|@dotenvx[\\/]dotenvx|env-cmd|nodemon|concurrently|npm-run-all2?|turbo|typescript|esbuild|@swc[\\/]cli)[\\/].*|\.bin[\\/](tsx|cross-env|dotenvx?|env-cmd|nodemon|concurrently|run-[sp]|turbo|tsc|esbuild|swc|retake)|(npm|npx|pnpm|pnpx|yarn|corepack)(-cli|-[\d.]+)?(\.[cm]?js)?)$/;

const COMPILER = /(^|[\\/])(esbuild|tsc|tsgo|swc)(\.exe)?$/;

export function isLauncher(script: string | undefined, nodeOptions: readonly string[]): boolean {
  // Under these flags the first process only watches over others, which it starts without them.
  const isSupervisor = nodeOptions.includes("--test") || nodeOptions.includes("--watch");
  return isSupervisor || LAUNCHER_SCRIPT.test(script ?? "");
}

export function isCompiler(command: readonly string[]): boolean {
  return command.slice(0, 2).some((word) => COMPILER.test(word));
}

// Builds the package, finds or installs what the suites need, and runs the unit and e2e tiers. With `--slow`
// first, it runs the slow tier instead. Other arguments go to Vitest, as in `npm test -- test/tape`.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import spawn from "cross-spawn";
import { findOrInstallBrowser } from "../test/support/browser.js";
import { findOrInstallDatabases } from "../test/support/databases.js";
import { findOrInstallNewerNode } from "../test/support/node24.js";
import { findOrInstallPython } from "../test/support/python.js";
import { suitesWithoutSandbox } from "../test/support/sandbox.js";

function run(command, args, options) {
  const { status } = spawn.sync(command, args, { stdio: "inherit", ...options });
  return status ?? 1;
}

function runOrExit(...command) {
  const status = run(...command);
  if (status !== 0) process.exit(status);
}

/** The SDKs under test are a package of their own, so that installing Retake never fetches them. */
function installSdks() {
  const stamp = "test/sdks/node_modules/.installed-from";
  const lock = createHash("sha256").update(readFileSync("test/sdks/package-lock.json")).digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return;
  runOrExit("npm", ["ci", "--ignore-scripts", "--loglevel=error"], { cwd: "test/sdks" });
  writeFileSync(stamp, lock);
}

const isSlow = process.argv[2] === "--slow";
const tiers = (isSlow ? ["slow"] : ["unit", "e2e"]).flatMap((name) => ["--project", name]);
const vitestArguments = ["run", ...tiers, ...process.argv.slice(isSlow ? 3 : 2)];

installSdks();
runOrExit(process.execPath, ["scripts/build.js"]);

const leftOut = [
  findOrInstallBrowser().missing,
  ...findOrInstallDatabases(),
  ...findOrInstallPython({ withFrameworks: isSlow }),
  ...(isSlow ? findOrInstallNewerNode() : []),
].filter(Boolean);
if (leftOut.length > 0 && process.env.CI) {
  console.error(`With CI set, no suite may be left out:\n${leftOut.map((suite) => `- ${suite}`).join("\n")}`);
  process.exit(1);
}
leftOut.push(...suitesWithoutSandbox);
if (!existsSync("../shared/corpus"))
  leftOut.push("the tests on real traffic and golden files: ../shared is absent");

process.exitCode = run(process.execPath, ["node_modules/vitest/vitest.mjs", ...vitestArguments]);
for (const suite of leftOut) console.log(`Left out: ${suite}`);

// Installs the package as users do, from its tarball and from a git URL, and runs the demo from each.
// The tarball is packed from the last build, so build first. The git install builds for itself.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const scratch = mkdtempSync(join(tmpdir(), "retake-install-"));
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });

try {
  run(".", "npm", "pack", "--ignore-scripts", "--pack-destination", scratch);
  const sources = { tarball: join(scratch, readdirSync(scratch)[0]), git: `git+${pathToFileURL(".")}` };
  for (const [name, source] of Object.entries(sources)) {
    const project = join(scratch, name);
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), "{}");
    run(project, "npm", "install", "--no-audit", "--prefer-offline", source);
    run(
      project,
      "node",
      "-e",
      'for (const entry of ["", "/hooks", "/agent", "/testing"]) require("retake" + entry)',
    );
    const demo = run(project, "npx", "retake", "demo");
    if (!demo.includes("$49.99** to your card"))
      throw new Error(`The demo went wrong from the ${name}:\n${demo}`);
    console.log(`The demo runs when installed from the ${name}.`);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const TOOLS = fileURLToPath(new URL("../../.tools", import.meta.url));

/** The client is checked on the oldest Python that it supports. The two frameworks cannot share an environment. */
const ENVIRONMENTS = {
  python: ["python=3.10", "ruff", "mypy", "pytest"],
  "openai-agents": ["python=3.13", "openai-agents=0.10.5", "aiohttp", "httpx2", "uvloop", "websockets"],
  langgraph: ["python=3.12", "langgraph=1.1.3", "langchain-core=1.2.20", "langchain-openai=1.1.11"],
};

/** The interpreter of an environment, or `undefined` where it is not installed. */
export function pythonOf(name = "python") {
  const path = join(TOOLS, name, "bin/python");
  return existsSync(path) ? path : undefined;
}

/** Installs what the Python suites need and is missing. Returns a sentence for each suite that must be left out. */
export function findOrInstallPython({ withFrameworks }) {
  const names = withFrameworks ? Object.keys(ENVIRONMENTS) : ["python"];
  for (const name of names.filter((one) => !pythonOf(one))) {
    const args = ["create", "-qy", "-p", join(TOOLS, name), "-c", "conda-forge", ...ENVIRONMENTS[name]];
    spawnSync("micromamba", args, { stdio: ["ignore", 2, 2] });
  }
  return names.filter((name) => !pythonOf(name)).map((name) => `The ${name} suites: install micromamba.`);
}

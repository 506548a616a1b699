import { chmodSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { firstWallOf } from "../../src/node/commands/first-wall.ts";
import { createProject } from "../support/project.js";
import { pythonOf } from "../support/python.js";

const python = pythonOf();
const scripts = {
  py: "python3 -m agent",
  start: "node a.js",
  build: "tsc -p . && echo built",
  both: "npm run -s build && cross-env MODE=fast tsx a.ts",
  ship: "node a.js && curl -d x $URL",
  seeded: "node a.js",
  preseeded: "psql -f seed.sql",
  circle: "npm run circle",
};
const EXECUTABLES = {
  "node_modules/.bin/own-agent": "#!/usr/bin/env node\n",
  "start.sh": '#!/bin/sh\nset -e\nexec node a.js "$@"\n',
  "clean.sh": "#!/bin/sh\nnode a.js\nrm -r out\n",
  env: "#!/bin/sh\nmake\n",
  "agent.py": "#!/usr/bin/env python3\n",
  "agent.rb": "#!/usr/bin/env ruby\n",
  "wrapped/python": '#!/bin/sh\nexec python3 -I "$@"\n',
  ".venv/bin/isolated": `#!${python} -E\n`,
  ".venv/bin/agent": `#!${python}\n`,
  ".venv/bin/long": `#!/bin/sh\n'''exec' "${python}" "$0" "$@"\n' '''\n`,
  ".venv/bin/tox": `#!${python}\n`,
};

function wallOf(line) {
  const project = createProject({
    "package.json": JSON.stringify({ scripts }),
    "other/package.json": JSON.stringify({ scripts: { start: "make" } }),
    "tuned/package.json": JSON.stringify({ scripts, nodemonConfig: { exec: "make" } }),
    "tuned/.npmrc": "node-options=--no-warnings\n",
    ".venv/pyvenv.cfg": "",
    ...EXECUTABLES,
  });
  for (const name of Object.keys(EXECUTABLES)) chmodSync(project.path(name), 0o755);
  // It exits at once with 0, as an interpreter does that never loads the client.
  project.link("/usr/bin/true", "python3.12");
  const PATH = [python && dirname(python), process.env.PATH].join(":");
  return firstWallOf(["sh", "-c", line], project.dir, { ...process.env, PATH });
}

test.each([
  "node --import tsx a.ts --run x",
  "cd other && A=1 node a.js 2>&1 >/dev/null; node b.js < input.txt",
  `echo "\${NAME:-you}" | node a.js`,
  'NODE_OPTIONS="$NODE_OPTIONS --no-warnings" node a.js',
  "env A=1 timeout 5 node a.js",
  "npm start -s -- 'a; b'",
  "pnpm both --fast",
  "yarn run both",
  "node --run start",
  "npx --yes own-agent",
  "dotenv -e .env -- node a.js",
  "concurrently -k npm:start 'node b.js'",
  "nodemon --watch src a.js",
  "./start.sh",
])("`%s` only starts Node", (line) => {
  expect(wallOf(line)).toMatchObject({ startsNode: true, uncovered: undefined });
});

test.each([
  ["npm run ship", "curl"],
  ["npm run seeded", "psql"],
  ["node --run=ship", "curl"],
  ["node /usr/lib/node_modules/npm/bin/npm-cli.js run ship", "curl"],
  ["cd other && npm start", "make"],
  ["npm --prefix other start", "make"],
  ["npm start --workspaces", "--workspaces"],
  ["npm install", "install"],
  ["npm run circle", "circle"],
  ["npx not-installed", "not-installed"],
  ["node a.js > out.txt", "> out.txt"],
  ["node a.js $(curl x)", "curl"],
  [`node a.js "\${A:-\`curl x\`}"`, "curl"],
  ["node a.js\ncurl x", "curl"],
  ['sh -c "node a.js $MORE"', "$MORE"],
  ["$RUNNER a.js", "$RUNNER"],
  ["NODE_OPTIONS=--no-warnings node a.js", "NODE_OPTIONS"],
  ["env -i node a.js", "env -i"],
  ["nodemon --exec python a.js", "nodemon"],
  ["cd tuned && nodemon a.js", "nodemon"],
  ["cd tuned && npm start", "npm start"],
  ["bash clean.sh", "rm"],
  ["./env node a.js", "make"],
  ["./agent.rb", "agent.rb"],
  ["python3 -uI agent.py", "-uI"],
  ["python3 -W error -S -m agent", "-S"],
  ["PYTHONPATH=src python3 agent.py", "PYTHONPATH=src"],
  ["export PYTHONPATH=src; python3 agent.py", "PYTHONPATH=src"],
  ["wrapped/python agent.py", "wrapped/python"],
  ["./python3.12 agent.py", "python3.12"],
  [".venv/bin/isolated", "-E"],
  [".venv/bin/tox", "tox"],
  ["dotenv -o -- python3 agent.py", "dotenv"],
  ["uv sync", "uv sync"],
  ["uv run make", "make"],
  ["node 'a.js", "a.js"],
])("`%s` has no first wall for %s", (line, part) => {
  expect(wallOf(line).uncovered).toContain(part);
});

test
  .skipIf(!python)
  .each([
    "python3 -u -X dev agent.py -I",
    "python3 -Werror -m agent -S",
    'PYTHONPATH="$PYTHONPATH:src" ./agent.py',
    "npm run py",
    ". .venv/bin/activate && agent",
    ".venv/bin/long",
    "uv run --frozen agent.py",
    "uv run -m agent",
    "uv run agent",
    "poetry run python agent.py",
  ])("`%s` only starts Python", (line) => {
  expect(wallOf(line)).toEqual({
    startsNode: false,
    startsPython: true,
    isOnlyNode: false,
    isOnlyPython: true,
    dropsClient: false,
    uncovered: undefined,
  });
});

test("a compiler and a builtin need no wall, and start no Node program", () => {
  expect(wallOf("npm run build")).toMatchObject({ startsNode: false, uncovered: undefined });
});

import { spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CLI, createProject } from "../support/project.js";

const STEPS = 100;
const RECORD = [CLI, "record", "--", process.execPath, "steady.js"];
const REGISTER = ["--import", "retake/register", "steady.js"];
const STARTS = [
  { how: "record", args: RECORD },
  { how: "retake/register", args: REGISTER },
];

/** A real file system of 256 KB. The test is skipped where it may not mount one. */
function smallDisk(skip) {
  const dir = mkdtempSync(join(tmpdir(), "retake-disk-"));
  const isMounted = spawnSync("mount", ["-t", "tmpfs", "-o", "size=256k", "tmpfs", dir]).status === 0;
  onTestFinished(() => {
    if (isMounted) spawnSync("umount", ["--lazy", dir]);
    rmSync(dir, { recursive: true });
  });
  skip(!isMounted, "mounting is not allowed here");
  return dir;
}

/** The project, and a check that a run went as it does unrecorded, but for one warning. */
async function steadyProject(store) {
  const project = createProject();
  project.copyProgram("faults/steady.js", "steady.js");
  const env = { STEPS, EXIT_CODE: 7, RETAKE_DIR: store ?? project.store };
  const plain = await project.node(["steady.js"], { env });

  function expectCarriedOn({ code, stdout, stderr }, cause) {
    expect({ code, stdout }, stderr).toEqual({ code: 7, stdout: plain.stdout });
    const warnings = stderr.split("\n").filter((line) => line !== "" && !/^retake: recorded /.test(line));
    expect(warnings).toEqual([expect.stringMatching(/recording stopped.*carries on unrecorded/)]);
    expect(warnings[0]).toMatch(cause);
  }
  return { project, env, expectCarriedOn };
}

async function expectGap(project, env, cause) {
  const { steps } = await project.json(["show", "last"], { env });
  expect(steps.length).toBeGreaterThan(1);
  expect(steps.length).toBeLessThan(STEPS);
  expect(steps.slice(0, -1).filter(({ status }) => status !== "ok")).toEqual([]);
  const { stdout } = await project.retake(["show", "last"], { env });
  expect(stdout).toMatch(/gap/);
  expect(stdout).toMatch(cause);
}

test.for(STARTS)("under $how, a disk that fills leaves the program running", async ({ args }, { skip }) => {
  const { project, env, expectCarriedOn } = await steadyProject(join(smallDisk(skip), "store"));
  expectCarriedOn(await project.node(args, { env }), /ENOSPC/);
  await expectGap(project, env, /ENOSPC/);
  expect(await project.json(["list"], { env })).toMatchObject([{ status: "failed" }]);

  // What was recorded must not pass for the whole run.
  const replayed = await project.retake(["replay", "last", "--", process.execPath, "steady.js"], { env });
  expect(replayed.code).toBe(3);
  expect(replayed.stderr).toMatch(/incomplete/);
});

test("a disk that is full from the start leaves no damaged run behind", async ({ skip }) => {
  const disk = smallDisk(skip);
  const { project, env, expectCarriedOn } = await steadyProject(join(disk, "store"));
  expect((await project.node(RECORD, { env: { ...env, STEPS: 1 } })).code).toBe(7);
  expect(() => writeFileSync(join(disk, "filler"), Buffer.alloc(300_000))).toThrow(/ENOSPC/);
  expectCarriedOn(await project.node(RECORD, { env }), /ENOSPC/);

  rmSync(join(disk, "filler"));
  const listed = await project.retake(["list", "--json"], { env });
  expect(listed.stderr).toBe("");
  expect(JSON.parse(listed.stdout)).toHaveLength(1);
  expect((await project.json(["show", "last"], { env })).steps).toHaveLength(1);
});

test.skipIf(process.platform === "win32").for(STARTS)(
  "under $how, a limit on file size leaves the program running",
  async ({ args }) => {
    const { project, env, expectCarriedOn } = await steadyProject();
    const limited = ["-c", 'ulimit -f 200 && exec "$@"', "sh", process.execPath, ...args];
    expectCarriedOn(await project.start("sh", limited, { env }).done, /EFBIG/);
    await expectGap(project, env, /EFBIG/);
  },
);

test("a read-only store records nothing more, and can still be read and replayed", async ({ skip }) => {
  // Permissions do not hold root back, but a read-only mount does.
  const disk = process.getuid?.() === 0 ? smallDisk(skip) : undefined;
  const { project, env, expectCarriedOn } = await steadyProject(disk);
  const short = { env: { ...env, STEPS: 2 } };
  await project.node(RECORD, short);
  if (disk) expect(spawnSync("mount", ["-o", "remount,ro", disk]).status).toBe(0);
  else makeReadOnly(project.store);

  for (const { args } of STARTS) expectCarriedOn(await project.node(args, { env }), /EROFS|EACCES/);
  expect(await project.json(["list"], { env })).toHaveLength(1);
  expect((await project.retake(["search", "noise"], { env })).stdout).toMatch(/noise/);
  expect((await project.retake(["replay", "last"], short)).code).toBe(0);
});

function makeReadOnly(store) {
  const folders = [store, join(store, "runs"), join(store, "local")];
  for (const folder of folders) chmodSync(folder, 0o500);
  onTestFinished(() => {
    for (const folder of folders) chmodSync(folder, 0o700);
  });
}

test("a store that cannot be a folder stops neither a program nor a recorded function", async () => {
  const { project, env, expectCarriedOn } = await steadyProject("steady.js/store");
  project.write(
    "library.js",
    'import { record } from "retake"; await record({}, () => import("./steady.js")); await record({}, () => 1);',
  );
  for (const args of [RECORD, REGISTER, ["library.js"]]) {
    expectCarriedOn(await project.node(args, { env }), /ENOTDIR/);
  }
});

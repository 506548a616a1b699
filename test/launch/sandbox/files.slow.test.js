import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { createProject, ROOT } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { AGENT, recordedProject } from "./support.js";

const mayMount = spawnSync("unshare", ["--mount", "true"]).status === 0;

describe.skipIf(!hasSandbox)("in the sandbox", () => {
  test("a command beside Node sees its own writes, and the user's files stay as they were", async () => {
    const { project, replayBeside } = await recordedProject({ "notes.txt": "mine", "old/file": "" });
    const elsewhere = createProject();
    const line = `echo new > notes.txt; rm -r old; echo x > ${elsewhere.path("made")}; cat notes.txt`;
    expect(await replayBeside(line)).toMatchObject({
      code: 0,
      stdout: "new\n",
      report: { outcome: "identical", sandbox: true },
    });
    expect(readFileSync(project.path("notes.txt"), "utf8")).toBe("mine");
    expect([project.path("old/file"), elsewhere.path("made")].map(existsSync)).toEqual([true, false]);
  });

  test("a fork that removes the store keeps its own tape and the stored runs", async () => {
    const { project, forkInto } = await recordedProject();
    const forked = await forkInto("rm -rf .retake && ! ls .retake 2>/dev/null");
    expect(forked.code, forked.stderr).toBe(0);
    expect(await project.json(["list"])).toMatchObject([{ status: "completed" }, { status: "completed" }]);
  });

  test("the program gets exactly the launcher's variables, whatever their names", async () => {
    const { reported } = await recordedProject({
      "agent.js": `${AGENT} console.error(JSON.stringify([process.env["a.b-c"], process.env.OLDPWD]));`,
    });
    const value = "it's $HOME\n\\ `x` é";
    const { stderr } = await reported(["replay"], { "a.b-c": value });
    expect(stderr).toContain(JSON.stringify([value, null]));
  });

  // The volume and the other user exist only in a mount namespace of the test's own.
  test.runIf(mayMount).each([
    ["an ordinary user", "setpriv --reuid 4242 --regid 4242 --clear-groups"],
    ["root in another user's checkout", ""],
  ])("%s can write below root's folders, beside a volume and under an odd name", async (_who, asUser) => {
    const project = createProject({ "agent.js": AGENT });
    chmodSync(project.dir, 0o755);
    project.write(
      "trial.sh",
      `set -e
      export WORK="$PWD/srv/a b,c:d" HOME="$PWD/home/user" TMPDIR="$PWD/scratch/user" RETAKE_DIR="$PWD/disk/store"
      mkdir -p "$WORK/volume" "$WORK/src" "$HOME" "$TMPDIR" disk
      cp agent.js "$WORK"
      # Node and this checkout may be in a folder that only root can enter.
      mkdir retake nodejs; ln -sfn "$PWD/retake" node_modules/retake
      mount --rbind "${ROOT}" retake; mount --rbind "${dirname(dirname(process.execPath))}" nodejs
      export PATH="$PWD/nodejs/bin:/usr/bin:/bin" NODE_OPTIONS="--require $PWD/retake/test/support/loopback-only.cjs"
      CLI="$PWD/retake/dist/cli.js"
      mount -t tmpfs volume "$WORK/volume"; mount -t tmpfs disk disk
      echo kept | tee "$WORK/top" "$WORK/src/file" "$WORK/volume/file" "$HOME/file" "$TMPDIR/file" >/dev/null
      chown -R 4242:4242 "$WORK" "$HOME" "$TMPDIR" disk
      cd "$WORK"
      # Other programs' temporary files come and go while the sandbox is built.
      mkdir -m 1777 ../shared; mkdir ../shared/disk; mount -t tmpfs disk ../shared/disk
      (while name=$(mktemp -dp ../shared); do touch "$name.txt"; sleep 0.02; rm -r "$name" "$name.txt"; done) >/dev/null 2>&1 &
      trap "kill $!" EXIT
      ${asUser} node "$CLI" record -- node agent.js
      FILES='top src/file volume/file "$HOME/file" "$TMPDIR/file"'
      export LINE="id -u; umount -l volume 2>/dev/null; echo changed | tee $FILES >/dev/null && cat $FILES | uniq"
      ${asUser} node "$CLI" fork last --at 2
      eval "cat $FILES" | uniq; ls "$RETAKE_DIR/runs" | wc -l`,
    );
    const { stdout, stderr } = await project.start("unshare", ["--mount", "sh", "trial.sh"]).done;
    expect(stderr).not.toContain("no sandbox");
    expect(stdout, stderr).toBe(`${asUser ? 4242 : 0}\nchanged\nkept\n2\n`);
  });
});

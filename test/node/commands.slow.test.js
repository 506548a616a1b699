import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, tapePaths, tapeText } from "../support/runs.js";

const NO_SANDBOX = { env: { RETAKE_SANDBOX: "off" } };
const PRELUDE = `
  import { exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } from "node:child_process";
  import { once } from "node:events";
  import fs from "node:fs";
  import { text } from "node:stream/consumers";
  import { promisify } from "node:util";
  import { step, tool } from "retake";
  const show = (...values) => console.log(JSON.stringify(values));
`;

const projectWith = (source, files = {}) => createProject({ "agent.js": PRELUDE + source, ...files });

test("every form of command looks the same unrecorded, recorded and served", async () => {
  const project = projectWith(`
    const failure = ({ message, code, signal, killed, status, errno, syscall, path, stdout }) =>
      show(message, code, signal, killed, status, errno, syscall, path, String(stdout));
    const run = promisify(exec);
    show(await run("echo $WHO; echo err >&2"));
    show(await promisify(execFile)("printf", ["\\\\377\\\\0é"], { encoding: "buffer" }));
    await run("echo out; exit 3").catch(failure);
    await run("exec sleep 9", { timeout: 50 }).catch(failure);
    await run("yes", { maxBuffer: 10 }).catch(failure);
    await promisify(execFile)("no-such-command").catch(failure);
    await promisify(execFile)("sleep", ["9"], { signal: AbortSignal.timeout(30) }).catch(failure);
    try { spawn("/etc/passwd/x"); } catch (error) { failure(error); }
    try { spawn("true", { stdio: ["nonsense"] }); } catch (error) { failure(error); }

    show(execSync("tr a-z A-Z", { input: "sync", encoding: "utf8" }));
    try { execFileSync("sh", ["-c", "echo $WHO; exit 2"]); } catch (error) { failure(error); }
    try { execFileSync("sleep", ["9"], { timeout: 30 }); } catch (error) { failure(error); }
    const { error, status, output } = spawnSync("no-such-command");
    show(error.code, status, output);
    execSync("echo inherited $WHO", { stdio: "inherit" });
    await once(spawn("sh", ["-c", "echo inherited too"], { stdio: "inherit" }), "exit");

    const events = [];
    const extra = spawn("sh", ["-c", "read line; echo $line $WHO >&3"], { stdio: ["pipe", "pipe", "ignore", "pipe"] });
    for (const name of ["spawn", "exit", "close"]) extra.on(name, (...args) => events.push(name, ...args));
    extra.stdin.end("line\\n");
    show(await Promise.all([text(extra.stdio[3]), once(extra, "close")]), events, extra.stderr, extra.pid > 0);

    const source = spawn("seq", ["50000"]);
    const sink = spawn("wc", ["-l"], { stdio: [source.stdout, "pipe", "ignore"] });
    source.stdout.destroy();
    show(await text(sink.stdout), sink.stdin);

    const log = fs.openSync("out.log", "w");
    const logged = spawn("sh", ["-c", "echo $WHO"], { stdio: ["ignore", log, log] });
    fs.closeSync(log);
    await once(logged, "close");
    show(fs.readFileSync("out.log", "utf8"));

    const group = spawn("sh", ["-c", "sleep 9"], { detached: true });
    show(process.kill(group.pid, 0), process.kill(-group.pid, "SIGKILL"), await once(group, "close"));
    try { process.kill(group.pid); } catch (error) { failure(error); }
    const left = spawn("sleep", ["9"], { stdio: "ignore" });
    left.unref();
    process.on("exit", () => left.kill());`);
  const env = { WHO: "recorded" };
  const plain = await project.node(["agent.js"], { env });
  const recorded = await record(project, { env });
  expect(plain).toMatchObject({ code: 0, stdout: recorded.stdout });
  expect(recorded.stderr).not.toMatch(/warning: (?!no model call)/);
  const replayed = await project.retake(["replay", "last"], { env: { WHO: "again", ...NO_SANDBOX.env } });
  expect(replayed).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test("another command or other input diverges, and a secret cut across writes stays off the tape", async () => {
  const project = projectWith(`
    const { CHANGE } = process.env;
    const child = spawn("sh", ["-c", 'cat; printf %.12s "$MY_API_KEY"; sleep 0.05; echo "\${MY_API_KEY#????????????}"']);
    child.stdin.end(CHANGE === "input" ? "b" : "a");
    show((await text(child.stdout)).trim() === "a" + process.env.MY_API_KEY);
    execFileSync("echo", ["status", CHANGE === "command" ? "b" : "a"]);`);
  const MY_API_KEY = "k3y first.half second.half 9z";
  const recorded = await record(project, { env: { MY_API_KEY } });
  expect(tapeText(tapePaths(project)[0])).not.toMatch(/first|second/);
  expect(recorded.stdout).toBe("[true]\n");
  await expectIdenticalReplay(project, recorded);
  for (const [CHANGE, step] of [
    ["input", "step 1 (process cat)"],
    ["command", "step 2 (process echo status)"],
  ]) {
    const replayed = await project.retake(["replay", "last"], { env: { CHANGE } });
    expect(replayed).toMatchObject({ code: 3, stderr: expect.stringContaining(step) });
  }
});

test("a fork answers or fails a command, and show, diff and search read it", async () => {
  const project = projectWith(`
    show(execSync("echo branch main", { encoding: "utf8" }));
    await promisify(exec)("true").catch(({ code, stderr }) => show(code, stderr));`);
  await record(project);
  const [{ id }] = await project.json(["list"]);
  expect((await project.retake(["show", id, "--step", "1"])).stdout).toMatch(
    /stdout\s+branch main\s+.*exit 0/s,
  );
  expect((await project.retake(["search", "branch main"])).stdout).toContain(id);

  const failed = await project.retake(["fork", id, "--at", "2", "--fail", "no"]);
  expect(failed.stdout).toBe('["branch main\\n"]\n[1,"no"]\n');
  const answered = await project.retake(["fork", id, "--at", "1", "--result", '"other"']);
  expect(answered.stdout).toBe('["other"]\n');
  await expectIdenticalReplay(project, answered);
  expect((await project.retake(["diff", id, "last"])).stdout).toMatch(/stdout.*other/s);
  expect(await project.retake(["fork", id, "--at", "1", "--result", "7"])).toMatchObject({ code: 2 });
});

test("a shell that tools talk to is served, and a fork starts it when a live tool writes", async () => {
  const project = projectWith(`
    const shell = spawn("sh");
    let [buffer, onLine] = ["", undefined];
    shell.stdout.on("data", (data) => {
      buffer += data;
      if (buffer.endsWith("\\n")) onLine?.(buffer);
    });
    const bash = tool("bash", async (line) => {
      const output = await new Promise((resolve) => {
        onLine = resolve;
        shell.stdin.write(line + "\\n");
      });
      buffer = "";
      return output;
    });
    show(await bash("echo 1 $WHO"), await bash("echo 2 $WHO"));
    shell.stdin.end();
    show(await once(shell, "close"));`);
  const recorded = await record(project, { env: { WHO: "recorded" } });
  await expectIdenticalReplay(project, recorded);
  const forked = await project.retake(["fork", "last", "--at", "3"], { env: { WHO: "forked" } });
  expect(forked.stdout).toBe('["1 recorded\\n","2 forked\\n"]\n[[0,null]]\n');
  await expectIdenticalReplay(project, forked);
});

test("a command that straddles a fork's cut is served to its end, and one that never ended is not started", async () => {
  const project = projectWith(`
    const job = spawn("sh", ["-c", "cat; echo $WHO"]);
    const server = spawn("sh", ["-c", "echo $WHO; exec cat"]);
    job.stdin.write("fed ");
    show(String((await once(server.stdout, "data"))[0]));
    show(await step("between", async () => process.env.WHO));
    job.stdin.end();
    show(await text(job.stdout));
    process.exit();`);
  await expectIdenticalReplay(project, await record(project, { env: { WHO: "recorded" } }));
  const forked = await project.retake(["fork", "last", "--at", "3"], { env: { WHO: "forked" } });
  expect(forked).toMatchObject({ code: 0, stdout: '["recorded\\n"]\n["forked"]\n["fed recorded\\n"]\n' });
});

test("resume asks before it runs an unfinished command again", async () => {
  const project = projectWith(`
    show(await promisify(exec)(\`test -z "$CRASH" || kill -9 \\$PPID; echo done\`));`);
  await project.retake(["record", "--", process.execPath, "agent.js"], { env: { CRASH: "1" } });
  expect(await project.retake(["resume", "last"])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("--rerun"),
  });
  expect((await project.retake(["resume", "last", "--rerun"])).stdout).toContain("done");
});

test("a Node child runs again only if it has a tape, whatever its arguments, and never beside another command", async () => {
  const project = projectWith(
    `show((await promisify(execFile)("node", ["steps.js", String(process.pid)])).stdout);
     show(String(execSync("node plain.js")));
     await once(fork("plain.js"), "exit");
     if (process.env.BESIDE) execSync("node steps.js && uname");`,
    {
      "plain.js": `if (process.send) console.error("forked"); else console.log(process.pid);`,
      "steps.js": `import { step } from "retake"; console.log(step("pid" + (process.env.CHANGE ?? ""), () => process.pid));`,
    },
  );
  const replayed = await expectIdenticalReplay(project, await record(project), NO_SANDBOX);
  expect(replayed.stderr).toContain("forked");
  expect(await project.retake(["replay", "last"], { env: { CHANGE: "!" } })).toMatchObject({ code: 3 });

  expect((await record(project, { env: { BESIDE: "1" } })).stderr).toContain("`uname` beside Node");
  const refused = await project.retake(["replay", "last"], { env: { BESIDE: "1", ...NO_SANDBOX.env } });
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining("uname") });
});

test("a script that is only named like a compiler or a launcher is a step", async () => {
  const project = projectWith(
    `fs.chmodSync("tsc", 0o755);
     show(String(execFileSync("./tsc")), String(execFileSync("node", ["npm.js"])));
     if (process.env.COMPILE) (await import("esbuild")).transformSync("1");`,
    { tsc: "#!/bin/sh\necho $$\n", "npm.js": `import { step } from "retake"; step("inner", () => 1);` },
  );
  const recorded = await record(project, { env: { COMPILE: "1", ESBUILD_WORKER_THREADS: "0" } });
  expect((await project.json(["show", "last"])).steps.map(({ name }) => name)).toEqual([
    "tsc",
    "node npm.js",
  ]);
  expect(tapePaths(project)).toHaveLength(2);
  await expectIdenticalReplay(project, recorded);
});

test("a secret that two writes to a command cut in half stays off the tape", async () => {
  const project = projectWith(`
    const child = spawn("wc", ["-c"]);
    child.stdin.write(process.env.MY_API_KEY.slice(0, 12));
    child.stdin.end(process.env.MY_API_KEY.slice(12));
    show(Number(await text(child.stdout)));`);
  const options = { env: { MY_API_KEY: "k3y.first.half.second.half" } };
  const recorded = await record(project, options);
  expect(recorded.stdout).toBe("[26]\n");
  expect(tapeText(tapePaths(project)[0])).not.toMatch(/first|second/);
  await expectIdenticalReplay(project, recorded, options);
});

test("a fork at divergence runs a command whose input differs, with all of that input", async () => {
  const project = projectWith(`
    const child = spawn("sort");
    child.stdin.write("b\\n");
    child.stdin.end(process.env.LAST);
    show(await text(child.stdout));`);
  await record(project, { env: { LAST: "c" } });
  const options = { env: { LAST: "a" } };
  const forked = await project.retake(["fork", "last", "--at", "divergence"], options);
  expect(forked).toMatchObject({ code: 0, stdout: '["a\\nb\\n"]\n' });
  await expectIdenticalReplay(project, forked, options);
});

test("a command in an exit handler is served, and is missed if the handler is gone", async () => {
  const project = projectWith(`
    if (!process.env.GONE) process.on("exit", () => execSync("echo cleaned up"));
    await promisify(exec)("true");
  `);
  await expectIdenticalReplay(project, await record(project));
  const replayed = await project.retake(["replay", "last"], { env: { GONE: "1" } });
  expect(replayed).toMatchObject({ code: 3, stderr: expect.stringContaining("never made this call") });
});

test("a tape of format 1 holds no commands, so its replay refuses one", async () => {
  const project = projectWith(`if (process.env.RUN) execSync("echo ran >&2", { stdio: "inherit" });`);
  await record(project);
  project.write("old.retake", tapeText(tapePaths(project)[0]).replace(/"version":\d+/, '"version":1'));
  const args = ["replay", "old.retake", "--", process.execPath, "agent.js"];
  const replayed = await project.retake(args, { env: { RUN: "1" } });
  expect(replayed).toMatchObject({ code: 4, stderr: expect.stringContaining('child process "echo"') });
  expect(replayed.stderr).not.toMatch(/^ran$/m);
});

test("a command may name the program's process id, and be stopped as it exits, but not long before", async () => {
  const project = projectWith(`
    execSync("ps -p " + process.pid + " || true");
    for (const seconds of ["0.01", "0.8"]) {
      const child = spawn("sleep", [seconds]);
      if (process.env.STOP === seconds) child.kill();
      await once(child, "close");
    }
  `);
  await record(project);
  const replay = async (STOP) => (await project.retake(["replay", "last"], { env: { STOP } })).code;
  expect([await replay("0.01"), await replay("0.8")]).toEqual([0, 3]);
});

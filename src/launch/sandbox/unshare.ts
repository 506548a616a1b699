import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { fileURLToPath } from "node:url";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { shellLine } from "../../base/shell.ts";
import { findExecutable } from "../../node/commands/executables.ts";
import { childrenOf, processTree, signalAll } from "../program/process-tree.ts";
import { isPrivileged, SYSTEM_PATH } from "./host.ts";
import { layoutFor } from "./layout.ts";
import { serveRelay } from "./relay.ts";
import { type Program, type Sandbox, type SandboxRequest, SandboxUnavailable } from "./sandbox.ts";
import { STORE_PATH, Stage } from "./stage.ts";

/**
 * A sandbox of Linux namespaces, made with util-linux. One shell does the work, and takes its commands from this
 * process. It stays outside the PID namespace, and all that it starts is inside.
 *
 * Its descriptors: 0 to 2 are the line to this process, 4 is open for as long as this process lives, and 5 to 7 are
 * the program's standard streams.
 */

const TAKE_COMMANDS = 'exec "$@" 5<&0 6>&1 7>&2 <&3 >&3 2>&3 3<&-';
const NO_PROGRAM_STREAMS = "5<&- 6>&- 7>&-";
const SIGNALS = "HUP INT QUIT TERM USR1 USR2";
const DONE = "retake: done";
/** The first child is the namespace's init. It reaps orphans, and when it ends the kernel kills all the rest. */
const START_INIT = `(trap '' ${SIGNALS}; cat <&4; :) >/dev/null 2>&1 ${NO_PROGRAM_STREAMS} & init=$!; exec 4<&-`;
/** Small images lack `ip`, but have Perl. The number is SIOCSIFFLAGS. */
const LOOPBACK_UP = `ip link set lo up 2>/dev/null || perl -e 'socket(S, 2, 2, 0) and ioctl(S, 0x8914, $up = pack("a16 s x22", "lo", 1)) or die "$!\\n"'`;
/** What root keeps: its rights over files and its own processes, and none over mounts, devices or the network. */
const ROOT_CAPABILITIES = "chown,dac_override,fowner,fsetid,kill,setgid,setuid,setfcap,net_bind_service";
const GATEWAY = fileURLToPath(new URL("gateway.js", import.meta.url));

/** Setting a sandbox up is the only test of whether the machine allows one. Throws `SandboxUnavailable` if not. */
export async function openSandbox(request: SandboxRequest): Promise<Sandbox> {
  if (process.platform !== "linux") throw new SandboxUnavailable("it needs Linux");
  let sandbox: NamespaceSandbox | undefined;
  try {
    sandbox = new NamespaceSandbox(request);
    await sandbox.setUp();
    return sandbox;
  } catch (error) {
    sandbox?.close();
    if (sandbox?.process.signalCode)
      throw new RetakeError(
        "unavailable",
        `The sandbox was ended by ${sandbox.process.signalCode} as it started`,
      );
    throw error instanceof SandboxUnavailable ? error : new SandboxUnavailable(messageOf(error));
  }
}

class NamespaceSandbox implements Sandbox {
  readonly process: ChildProcess;
  readonly store = STORE_PATH;
  /** A parent outside the namespace has no id in it. */
  readonly parentPid = 0;

  readonly #request: SandboxRequest;
  readonly #isPrivileged = isPrivileged();
  /** A process group reaches across namespaces, so the program shares this process's only to use its terminal. */
  readonly #hasOwnGroup: boolean;
  /** Put before a command, it leaves that no way to undo a mount. */
  readonly #confine: string[];
  readonly #line: Duplex;
  readonly #replies: AsyncIterator<string>;
  readonly #closed: Promise<unknown>;
  #closeRelay: (() => void) | undefined;
  /** The shell's children that are not the program. */
  #helpers: number[] = [];

  constructor(request: SandboxRequest) {
    // A package's commands come first under `npm run`, and one of them may be called `mount` or `ip`.
    const folders = (process.env.PATH ?? "")
      .split(":")
      .filter((folder) => /^\/(?!.*node_modules)/.test(folder));
    const path = [...folders, SYSTEM_PATH].join(":");
    function tool(name: string): string {
      const file = findExecutable(name, { cwd: "/", path });
      if (file === undefined) throw new SandboxUnavailable(`\`${name}\`, from util-linux, is not installed`);
      return file;
    }
    const unshare = [tool("unshare"), "--mount", "--pid", "--ipc"];
    if (request.network !== "shared") unshare.push("--net");
    if (!this.#isPrivileged) unshare.push("--map-root-user");
    this.#confine = this.#isPrivileged
      ? [
          tool("setpriv"),
          "--inh-caps=-all",
          `--bounding-set=-all,+${ROOT_CAPABILITIES.replaceAll(",", ",+")}`,
          "--",
        ]
      : [tool("unshare"), `--map-user=${process.getuid?.()}`, `--map-group=${process.getgid?.()}`, "--"];

    this.#request = request;
    this.#hasOwnGroup = request.capture || !hasTerminal();
    const streams = request.capture ? (["ignore", "pipe", "pipe"] as const) : ([0, 1, 2] as const);
    this.process = spawn("/bin/sh", ["-c", TAKE_COMMANDS, "sh", ...unshare, "/bin/sh", "-s"], {
      cwd: "/",
      env: { PATH: path },
      stdio: [...streams, "pipe", "pipe"],
      detached: this.#hasOwnGroup,
    });
    this.#closed = new Promise((resolve) => this.process.on("error", resolve).on("exit", resolve));
    void this.#closed.then(() => this.process.stdio[4]?.destroy());
    this.#line = this.process.stdio[3] as Duplex;
    // A shell that fails leaves commands unread, which resets the line.
    this.#line.on("error", () => {});
    this.#replies = createInterface({ input: this.#line })[Symbol.asyncIterator]();
  }

  get root(): string {
    return `/proc/${this.process.pid}/root`;
  }

  async setUp(): Promise<void> {
    const { workDir, network, opensAtCut } = this.#request;
    const inside = join(realpathSync(workDir), "sandbox");
    const rights = { isPrivileged: this.#isPrivileged };
    mkdirSync(inside);
    const layout = layoutFor(this.#request, rights);

    await this.#run("set -e", START_INIT, shellLine(["mount", "-nt", "tmpfs", "retake", inside]));
    new Stage({ inside, outside: this.root + inside }, rights).write(layout, this.#request);
    if (network === "relay") this.#closeRelay = await serveRelay(workDir, { opensAtCut });
    await this.#run(
      shellLine(["cd", inside]),
      "mount -anciT fstab",
      // A service may have stopped since its socket was found, and a temporary file may be gone.
      "mount -anciT optional 2>/dev/null || :",
      network === "shared" ? ":" : LOOPBACK_UP,
      "cd root",
      "pivot_root . .",
      "umount -lnc .",
      "cd /",
      // Older versions of these tools lack an option that starting the program needs.
      shellLine(["env", "-S", "-i", ...this.#confine, "/bin/sh", "-c", ":"]),
    );
    if (network === "relay" && opensAtCut) await this.#startGateway();
    this.#helpers = childrenOf(this.process.pid);
  }

  async #startGateway(): Promise<void> {
    // With this route every address is the sandbox's own, so that the gateway gets connections to other hosts too.
    await this.#run("ip route add local default dev lo 2>/dev/null || :");
    const gateway = shellLine([process.execPath, GATEWAY, this.#request.workDir]);
    // The gateway closes its stdout once it listens, which ends the substitution.
    await this.#run(`state=$(${gateway} ${NO_PROGRAM_STREAMS} &)`, '[ "$state" = listening ]');
  }

  async start({ command, cwd, env, prepare }: Program): Promise<void> {
    const confined = (words: readonly string[]) => shellLine([...this.#confine, ...words]);
    const preparation = prepare ? [`${confined(prepare)} </dev/null ${NO_PROGRAM_STREAMS}`] : [];
    await this.#run(shellLine(["cd", cwd]), ...preparation).catch((error: unknown) => {
      throw new RetakeError("unavailable", `The sandbox could not be prepared: ${messageOf(error)}`, {
        hint: "To go without it, set RETAKE_SANDBOX=off.",
      });
    });

    // A shell drops some variables and adds others, and any user can read arguments. So `env` gets them by reference.
    const variables = Object.entries(env).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${value}`,
    );
    const references = variables.map((_, index) => `\${V${index}}`).join(" ");
    const assignments = variables.map((variable, index) => `V${index}=${shellLine([variable])}`).join(" ");
    const program = `exec env -S '-i -- ${references}' ${confined(command)} <&5 >&6 2>&7 ${NO_PROGRAM_STREAMS}`;
    const end = "status=$?; kill -KILL $init; wait $init; exit $status";
    this.#line.write(`set +e; trap : ${SIGNALS}; (export ${assignments}; ${program}); ${end}\n`);
    this.#line.resume();
  }

  signal(signal: NodeJS.Signals): void {
    const { pid } = this.process;
    const [program] = this.processes();
    if (pid === undefined || this.process.exitCode !== null || this.process.signalCode !== null) return;
    // A shell or a script runner expects the signals of a keyboard to reach its children as well.
    const isForAll = this.#hasOwnGroup && (signal === "SIGINT" || signal === "SIGQUIT");
    if (program === undefined) signalAll([pid], "SIGKILL");
    else signalAll([isForAll ? -pid : program], signal);
  }

  processes(): number[] {
    return childrenOf(this.process.pid)
      .filter((pid) => !this.#helpers.includes(pid))
      .flatMap(processTree);
  }

  close(): void {
    this.#closeRelay?.();
    this.#closeRelay = undefined;
    // The shell may still write to the line, as when it reports a program that was killed.
    this.#line.end();
    for (const stream of this.process.stdio) if (stream !== this.#line) stream?.destroy();
  }

  /** Throws the first thing that the commands printed, unless all succeed. */
  async #run(...commands: string[]): Promise<void> {
    this.#line.write(`${commands.join("\n")}\necho; echo '${DONE}'\n`);
    const printed: string[] = [];
    const next = () => this.#replies.next().catch(() => ({ done: true, value: "" }));
    for (let reply = await next(); !reply.done; reply = await next()) {
      if (reply.value === DONE) return;
      printed.push(reply.value);
    }
    await this.#closed;
    throw new Error(printed.find(Boolean) ?? "a command failed, and gave no reason");
  }
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

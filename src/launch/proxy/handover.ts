import { readFileSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { attempt } from "../../base/attempt.ts";
import { callSafely } from "../../base/warn.ts";
import type { Run } from "../../engine/run.ts";
import { unobserved } from "../../node/scope.ts";
import { keepFolderFor } from "../../storage/temporary-folders.ts";
import { whileBlocked } from "../supervisor/blocked-thread.ts";
import { hostOfListener } from "./addresses.ts";
import type { Client } from "./client.ts";
import { isAnyAlive, type ProxyUsers, usersOf } from "./proxy-users.ts";
import { type ForwardedProgram, type Forwarding, startForwarder } from "./start-forwarder.ts";

interface Program {
  client: Client;
  /** With the user's own proxy settings. */
  env: NodeJS.ProcessEnv;
  rootsFile: string;
  /** `undefined` in a thread that only serves a program. */
  run: Run | undefined;
}

const PROXY_VARIABLE = /^(https?|all|no)_proxy$/i;

/** In a recording, hands the proxy's socket to a forwarder while this thread is blocked, and when it ends. */
export class Handover {
  readonly #server: Server;
  readonly #listen: () => Server;
  readonly #folder: string;
  readonly #log: string;
  readonly #users: ProxyUsers;
  /** By credential. */
  readonly #programs = new Map<string, Program>();
  /** Only this thread accepts here, so a request that is to be recorded waits for it. */
  #ownServer: Server | undefined;
  #forwarder: number | undefined;
  #forgetBlock: (() => void) | undefined;
  #notedLines = 0;

  /** `listen` opens another port of the same proxy. `folder` holds the files of roots. */
  constructor(server: Server, listen: () => Server, folder: string) {
    this.#server = server;
    this.#listen = listen;
    this.#folder = folder;
    this.#log = join(folder, "forwarded");
    this.#users = usersOf(hostOfListener(server));
    // This goes ahead of the handler that removes the folder.
    process.prependListener("exit", () =>
      callSafely("a process that is left running may lose its network", () =>
        unobserved(() => this.#atExit()),
      ),
    );
  }

  add(credential: string, program: Program): void {
    // Windows cannot pass a socket on in this way, and ends a process's children with it.
    if (process.platform === "win32") return;
    this.#programs.set(credential, program);
    // A forwarder that is running does not know the program, so the next command starts another.
    this.#stopForwarder();
    this.#forgetBlock?.();
    this.#forgetBlock = whileBlocked(() => this.#block());
  }

  /** Puts on the tape the hosts that a forwarder has connected running programs to. */
  noteForwarded(): void {
    if (!this.#ownServer) return;
    const lines = (attempt(() => readFileSync(this.#log, "utf8")) ?? "")
      .split("\n")
      .slice(this.#notedLines, -1);
    this.#notedLines += lines.length;
    for (const line of lines) {
      const [credential = "", target = ""] = line.split(" ");
      const client = this.#programs.get(credential)?.client;
      if (client && !client.hasEnded()) client.scope().blocked({ what: "tunnel", target });
    }
  }

  #block(): () => void {
    const isRunning = [...this.#programs.values()].some(({ client }) => !client.hasEnded());
    if (isRunning || isAnyAlive(this.#users)) {
      this.#ownServer ??= this.#listen();
      const host = hostOfListener(this.#ownServer);
      this.#forwarder = this.#start({ type: "signal", parent: process.pid, host, log: this.#log });
    } else {
      this.#forgetBlock?.();
    }
    return () => this.#stopForwarder();
  }

  #stopForwarder(): void {
    const pid = this.#forwarder;
    this.#forwarder = undefined;
    if (pid) attempt(() => process.kill(-pid, "SIGTERM"));
    this.noteForwarded();
  }

  #atExit(): void {
    this.#stopForwarder();
    if (this.#programs.size === 0 || !isAnyAlive(this.#users)) return;
    const pid = this.#start({ type: "no user is left", users: this.#users });
    if (pid) keepFolderFor(this.#folder, pid);
    for (const { client, run } of this.#programs.values())
      if (!client.hasEnded()) run?.root.blocked({ what: "tunnel", target: "any host, after the run's end" });
  }

  #start(until: Forwarding["until"]): number | undefined {
    const describe = ({ client, env, rootsFile }: Program): ForwardedProgram => ({
      env: Object.fromEntries(Object.entries(env).filter(([name]) => PROXY_VARIABLE.test(name))),
      rootsFile,
      modelHosts: client.hasEnded() ? undefined : client.modelHosts?.list(),
    });
    const programs = [...this.#programs].map(([credential, program]) => [credential, describe(program)]);
    return startForwarder(this.#server, {
      programs: Object.fromEntries(programs),
      folder: this.#folder,
      until,
    });
  }
}

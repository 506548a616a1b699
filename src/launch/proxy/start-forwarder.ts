import { spawn } from "node:child_process";
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import type { Server } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ProxyUsers } from "./proxy-users.ts";

/** What `forwarder.ts` is told. */
export interface Forwarding {
  /** By credential. */
  programs: Record<string, ForwardedProgram>;
  /** The folder of the files of roots. */
  folder: string;
  until:
    | { type: "no user is left"; users: ProxyUsers }
    /** The serving thread is blocked. It takes requests that are recorded at `host`, and reads `log` later. */
    | { type: "signal"; parent: number; host: string; log: string };
}

export interface ForwardedProgram {
  /** The user's own proxy variables. */
  env: NodeJS.ProcessEnv;
  rootsFile: string;
  /** `undefined` once the program has ended, so that nothing more is recorded. */
  modelHosts: string[] | undefined;
}

/** Most synchronous commands have ended by then, and cost only a shell. */
const AFTER_DELAY = ["/bin/sh", "-c", 'sleep 0.2; exec "$@"', "sh"];

/** Starts a forwarder on the socket of `server`, and returns its id, which is its group's too. */
export function startForwarder(server: Server, forwarding: Forwarding): number | undefined {
  const script = fileURLToPath(new URL("forwarder.cjs", import.meta.url));
  const [file = "", ...args] = [
    ...(forwarding.until.type === "signal" ? AFTER_DELAY : []),
    process.execPath,
    script,
  ];
  // The settings hold credentials, so they are kept out of the command line.
  const path = join(forwarding.folder, "forwarding.json");
  writeFileSync(path, JSON.stringify(forwarding), { mode: 0o600 });
  const settings = openSync(path, "r");
  rmSync(path);
  const { PATH, TMPDIR } = process.env;
  const child = spawn(file, args, {
    cwd: "/",
    env: { PATH, TMPDIR },
    detached: true,
    stdio: [settings, "ignore", "ignore", Reflect.get(server, "_handle").fd],
  });
  closeSync(settings);
  child.on("error", () => {}).unref();
  return child.pid;
}

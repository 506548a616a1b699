import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { attempt } from "../../base/attempt.ts";
import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import type { Config } from "../../storage/config.ts";
import type { Profile } from "../../storage/profile.ts";
import { headerOf } from "../../tape/events.ts";
import { claudeCode } from "./claude-code.ts";
import { codex } from "./codex.ts";
import { geminiCli } from "./gemini-cli.ts";

/** Chooses among the shipped profiles and the project's own. */

const SHIPPED = new Map([
  ["claude-code", claudeCode],
  ["codex", codex],
  ["gemini-cli", geminiCli],
]);

/** A setting such as `base_url = "https://…"` in TOML, JSON or YAML. */
const MODEL_ADDRESS = /(?:base[_-]?url|api[_-]?base|endpoint)["']?\s*[=:]\s*["']?(https?:\/\/[^\s"',]+)/gi;

interface Place {
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** The project's profiles. One that has a shipped profile's name adds to it, and so is recognised like it. */
export function ownProfiles({ profiles = {}, ignorePatterns, modelHosts }: Omit<Config, "dir">): Profile[] {
  const named = Object.entries(profiles).map(([name, profile]) => {
    const { command, userAgent } = SHIPPED.get(name) ?? {};
    return { command, userAgent, ...profile };
  });
  return ignorePatterns || modelHosts ? [...named, { ignorePatterns, modelHosts }] : named;
}

/** The profiles of the agents that a tape shows, and those that name no agent. */
export function profilesOf({ tape, steps }: LoadedTape, own: readonly Profile[] = []): Profile[] {
  const userAgents = new Set<string>();
  const commands = [tape.header.command ?? []];
  for (const { start, hasInnerSteps } of steps.values()) {
    if (start.kind === "http") userAgents.add(headerOf(start.headers, "user-agent") ?? "");
    if (start.kind === "process" && hasInnerSteps) commands.push(start.name.split(" "));
  }
  // The agent is the program, or what a command such as `npx` or `python` is given.
  const programs = commands
    .flatMap((words) => words.filter((word) => !word.startsWith("-")).slice(0, 2))
    .map((word) => word.replace(/^.*[\\/]/s, ""));
  const fits = (source: string | undefined, texts: Iterable<string>) =>
    source !== undefined && [...texts].some((text) => new RegExp(source).test(text));
  return [...SHIPPED.values(), ...own].filter(
    ({ command, userAgent }) =>
      !(command || userAgent) || fits(command, programs) || fits(userAgent, userAgents),
  );
}

export function isKnownAgent(program: string, own: readonly Profile[] = []): boolean {
  return profilesNaming(program, own).length > 0;
}

export function terminalArguments(program: string, own: readonly Profile[] = []): string[] {
  return profilesNaming(program, own).flatMap(({ terminalArguments = [] }) => terminalArguments);
}

function profilesNaming(program: string, own: readonly Profile[]): Profile[] {
  return [...SHIPPED.values(), ...own].filter(
    ({ command }) => command && new RegExp(command).test(basename(program)),
  );
}

/** Every agent's credentials files, since any program or tool may start any agent. */
export function credentialFiles(own: readonly Profile[], place: Place): string[] {
  return pathsOf("credentialFiles", own, place);
}

/** The hosts that the user lists, and those that an agent's config files give as a model's address. */
export function modelHostsFor(own: readonly Profile[], place: Place): string[] {
  const configs = pathsOf("configFiles", own, place).map((path) => attempt(() => readFileSync(path, "utf8")));
  const addresses = configs.flatMap((text = "") => [...text.matchAll(MODEL_ADDRESS)]);
  const found = addresses.flatMap(([, address = ""]) => URL.parse(address)?.host ?? []);
  return [...new Set([...own.flatMap(({ modelHosts = [] }) => modelHosts), ...found])];
}

/** A path that starts with a variable is left out where that is not set. */
function pathsOf(
  field: "credentialFiles" | "configFiles",
  own: readonly Profile[],
  { cwd, env }: Place,
): string[] {
  const paths = [...SHIPPED.values(), ...own].flatMap((profile) => profile[field] ?? []);
  const resolved = paths.flatMap((path) => {
    const [, start, rest = ""] = /^(~|\$\w+)(?:[\\/](.*))?$/.exec(path) ?? [];
    if (start === undefined) return resolve(cwd, path);
    const folder = start === "~" ? (env.HOME ?? env.USERPROFILE) : env[start.slice(1)];
    return folder ? resolve(cwd, folder, rest) : [];
  });
  return [...new Set(resolved)];
}

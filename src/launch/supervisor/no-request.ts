import { wordsOf } from "../../engine/kinds/process.ts";
import { type LoadedTape, nameOf, type RecordedStep } from "../../engine/replay/loaded-tape.ts";
import { runsOnlyPlainTools } from "../../node/commands/plain-tools.ts";

export interface NoRequest {
  problem: string;
  /** The likely cause, and what to do about it. */
  hint: string;
}

/** Given for a proxied run that holds no step. Replaying it would compare nothing. */
export function sawNoRequest(loaded: LoadedTape): NoRequest | undefined {
  if (loaded.tape.header.process?.entry !== "proxy" || loaded.steps.size > 0) return undefined;
  return { problem: "the proxy saw no request", hint: likelyCause(loaded) };
}

/**
 * Given for a Node program whose only steps are commands, one of which may be an agent that the proxy did not see.
 * The caller makes sure that no child has a tape. Such a run replays, with its commands served whole.
 */
export function sawOnlyCommands(loaded: LoadedTape): NoRequest | undefined {
  const steps = [...loaded.steps.values()];
  const agent = steps.every(({ start }) => start.kind === "process") && steps.find(mayBeAgent);
  if (!agent) return undefined;
  const problem = `no model call was recorded, so a replay serves \`${nameOf(agent)}\` whole and does not run it`;
  return { problem, hint: likelyCause(loaded) };
}

function mayBeAgent(step: RecordedStep): boolean {
  const [file = "", option, line] = wordsOf(step);
  return file !== "node" && !runsOnlyPlainTools(file, option === "-c" ? line : undefined);
}

function likelyCause(loaded: LoadedTape): string {
  const hosts = loaded
    .eventsOfType("uncaptured")
    .flatMap(({ what, target }) => (what === "tunnel" ? target : []));
  return [
    loaded.end?.status !== "completed" && "The program did not end well, so see its own output first.",
    hosts.length > 0 &&
      `It connected to ${hosts.join(", ")}, which Retake passed through unread. If its model is there, list that host under "modelHosts" in retake.config.json, and name any private root in SSL_CERT_FILE.`,
    "If its client ignores HTTPS_PROXY, or leaves out loopback addresses as Go's does, give it the model's address in a variable such as OPENAI_BASE_URL, and record with --proxy.",
  ]
    .filter(Boolean)
    .join(" ");
}

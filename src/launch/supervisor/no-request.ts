import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";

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

export function tunnelledHosts(loaded: LoadedTape): string[] {
  return loaded.eventsOfType("uncaptured").flatMap(({ what, target }) => (what === "tunnel" ? target : []));
}

function likelyCause(loaded: LoadedTape): string {
  const hosts = tunnelledHosts(loaded);
  if (hosts.length > 0) {
    return `The program connected to ${hosts.join(", ")}, which Retake passed through unread. If its model is there, list that host under "modelHosts" in retake.config.json, and record again.`;
  }
  if (loaded.end?.status !== "completed")
    return "The program ended early. See its own output for the cause, and record again.";
  return "If it called a model, its client ignores HTTPS_PROXY, or leaves out loopback addresses as Go's does. Give it the model's address in a variable such as OPENAI_BASE_URL, and record again with --proxy.";
}

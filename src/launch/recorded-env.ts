import type { LoadedTape } from "../engine/replay/loaded-tape.ts";
import { dummyFor, isSecretVariable } from "../redaction/secrets.ts";
import { timeZoneOf } from "./plan.ts";

/**
 * The time zone of the recording, and a dummy for each secret that it had and `env` lacks, so that SDKs start.
 * A run that may go live gets none for secrets that were loaded late, since a dummy would keep dotenv from
 * setting the real one.
 */
export function recordedEnv(tape: LoadedTape, env: NodeJS.ProcessEnv, { mayGoLive }: { mayGoLive: boolean }) {
  const additions = recordedTimeZone(tape);
  for (const { names, late } of tape.eventsOfType("secrets")) {
    if (late && mayGoLive) continue;
    for (const name of names) if (isSecretVariable(name) && !env[name]) additions[name] = dummyFor(name);
  }
  return additions;
}

export function recordedTimeZone(tape: LoadedTape): Record<string, string> {
  const timeZone = tape.tape.header.process?.timeZone;
  return timeZone && /^[\w+\-/,.<>]+$/.test(timeZone) ? { TZ: timeZone } : {};
}

let overriders = 0;
const overridden = new Map<string, string | undefined>();

/** Sets variables for a replay in the library. They are put back when the last such replay in the process ends. */
export function overrideEnv(additions: Record<string, string>): () => void {
  overriders++;
  for (const [name, value] of Object.entries(additions)) {
    if (name === "TZ" && value === timeZoneOf(process.env)) continue;
    if (!overridden.has(name)) overridden.set(name, process.env[name]);
    process.env[name] = value;
  }
  return () => {
    if (--overriders > 0) return;
    for (const [name, value] of overridden) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    overridden.clear();
  };
}

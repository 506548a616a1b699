import { dummyFor, isSecretVariable } from "../../redaction/secrets.ts";
import type { Script } from "./script.ts";

/**
 * The time zone of the recording, and a dummy for each secret that it had and `env` lacks, so that SDKs start.
 * A run that may go live gets none for secrets that were loaded late, since a dummy would keep dotenv from
 * setting the real one.
 */
export function recordedEnv(script: Script, env: NodeJS.ProcessEnv, { mayGoLive }: { mayGoLive: boolean }) {
  const additions = recordedTimeZone(script);
  for (const { names, late } of script.eventsOfType("secrets")) {
    if (late && mayGoLive) continue;
    for (const name of names) if (isSecretVariable(name) && !env[name]) additions[name] = dummyFor(name);
  }
  return additions;
}

export function recordedTimeZone(script: Script): Record<string, string> {
  const timeZone = script.tape.header.process?.timeZone;
  return timeZone && /^[\w+\-/,.<>]+$/.test(timeZone) ? { TZ: timeZone } : {};
}

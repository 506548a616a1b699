import type { LoadedTape } from "../engine/replay/loaded-tape.ts";
import { isPublicKey } from "../redaction/key-shapes.ts";
import { isSecretVariable } from "../redaction/names.ts";
import { dummyFor } from "../redaction/placeholders.ts";
import { timeZoneOf } from "./plan.ts";

/**
 * The time zone of the recording, and a dummy for each secret that it had and `env` lacks, so that SDKs start.
 * A run that may go live gets none for secrets that were loaded late, since a dummy would keep dotenv from
 * setting the real one.
 */
export function recordedEnv(tape: LoadedTape, env: NodeJS.ProcessEnv, { mayGoLive }: { mayGoLive: boolean }) {
  const additions = recordedTimeZone(tape);
  for (const { names, jwts, publicKeys, late } of tape.eventsOfType("secrets")) {
    if (late && mayGoLive) continue;
    for (const name of names.filter((one) => isSecretVariable(one) && !env[one])) {
      const publicKey = String(publicKeys?.[name]);
      additions[name] = isPublicKey(publicKey) ? publicKey : (jwts?.[name] ?? "") + dummyFor(name);
    }
  }
  return additions;
}

export function recordedTimeZone(tape: LoadedTape): Record<string, string> {
  const timeZone = tape.tape.header.process?.timeZone;
  return timeZone && /^[\w+\-/,.<>]+$/.test(timeZone) ? { TZ: timeZone } : {};
}

/** By variable, the value that it had, and how many replays may rely on the one that it has now. */
const overridden = new Map<string, { original: string | undefined; users: number }>();

/** Sets variables for a replay in the library. Each is put back when the last replay that began with it ends. */
export function overrideEnv(additions: Record<string, string>): () => void {
  for (const [name, value] of Object.entries(additions)) {
    if (name === "TZ" && value === timeZoneOf(process.env)) continue;
    if (!overridden.has(name)) overridden.set(name, { original: process.env[name], users: 0 });
    process.env[name] = value;
  }
  const used = [...overridden];
  for (const [, variable] of used) variable.users++;
  return () => {
    for (const [name, variable] of used.splice(0)) {
      if (--variable.users > 0) continue;
      if (variable.original === undefined) delete process.env[name];
      else process.env[name] = variable.original;
      overridden.delete(name);
    }
  };
}

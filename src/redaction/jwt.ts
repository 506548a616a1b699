import { isRecord, tryParseJson } from "../base/json.ts";

const JWT = /^(eyJ[\w-]+)\.(eyJ[\w-]+)\.[\w.-]+$/;
const TIME_CLAIMS = ["iat", "nbf", "exp"];

/** What `jwtPrefix` returns. */
export const JWT_PREFIX = String.raw`eyJ[\w-]{1,2000}\.e[\w-]{2,200}\.`;

/**
 * The part of a JWT that is kept: its header and time claims, each with its dot. With a placeholder or a dummy as
 * the signature, a client can still read the expiry. Empty for any other text.
 */
export function jwtPrefix(value: string): string {
  const [, header, payload = ""] = JWT.exec(value) ?? [];
  const claims = header && tryParseJson(Buffer.from(payload, "base64url").toString());
  if (!isRecord(claims)) return "";
  const times = TIME_CLAIMS.filter((name) => typeof claims[name] === "number");
  const kept = JSON.stringify(Object.fromEntries(times.map((name) => [name, claims[name]])));
  return `${header}.${Buffer.from(kept).toString("base64url")}.`;
}

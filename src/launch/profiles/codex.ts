import type { Profile } from "../../storage/profile.ts";

/** Codex CLI 0.177. */
export const codex: Profile = {
  command: String.raw`^codex(\.exe)?$`,
  userAgent: "^codex[_-]",
  ignoreStdoutFields: ["item.aggregated_output"],
  ignorePatterns: {
    "chunk id": String.raw`^Chunk ID: \w+`,
    "time zone": "(?<=<timezone>)[^<]*",
  },
  optionalRequests: {
    "model list": { url: String.raw`/models(\?|$)` },
    "account, plugins and quota": { url: "/backend-api/(wham|ps|plugins|connectors)/" },
  },
  instructionFiles: [".codex/", ".agents/"],
  credentialFiles: ["~/.codex/auth.json", "$CODEX_HOME/auth.json"],
  configFiles: ["~/.codex/config.toml", "$CODEX_HOME/config.toml", ".codex/config.toml"],
};

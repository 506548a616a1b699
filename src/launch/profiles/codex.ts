import type { Profile } from "../../storage/profile.ts";

/** Codex CLI 0.177. */
export const codex: Profile = {
  command: String.raw`^codex(\.exe)?$`,
  userAgent: "^codex[_-]",
  ignoreFields: ["input.*.internal_chat_message_metadata_passthrough"],
  // These repeat a tool's result, which is compared at its step.
  ignoreStdoutFields: ["item.aggregated_output", "item.exit_code", "item.status"],
  ignorePatterns: {
    "chunk id": String.raw`^Chunk ID: \w+`,
    "time zone": "<timezone>[^<]*",
    memory: "MEMORY_SUMMARY BEGINS =[^]{0,65536}?= MEMORY_SUMMARY ENDS",
  },
  optionalRequests: {
    "model list": { url: String.raw`/models(\?|$)` },
    "account, plugins and quota": { url: "/backend-api/(wham|ps|plugins|connectors)/" },
    title: { url: "/responses$", body: '"text":"Generate a concise, single-line task title' },
  },
  // Any setting given here keeps Codex from its shared background server, which is outside the run.
  // Unlike `--no-daemon`, it suits versions that have no such server.
  terminalArguments: ["-c", "check_for_update_on_startup=false"],
  instructionFiles: [".codex/", ".agents/"],
  credentialFiles: ["~/.codex/auth.json", "$CODEX_HOME/auth.json"],
  configFiles: ["~/.codex/config.toml", "$CODEX_HOME/config.toml", ".codex/config.toml"],
};

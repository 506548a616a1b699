import type { Profile } from "../../storage/profile.ts";

/** Claude Code 2.1, which the Claude Agent SDK starts too. */
export const claudeCode: Profile = {
  command: String.raw`^claude(\.exe)?$`,
  userAgent: "^claude-cli/",
  ignoreStdoutFields: ["tool_use_result"],
  ignorePatterns: {
    "git status": String.raw`(?<=This is the git status at the start of the conversation\.)[^]*?\nRecent commits:(\n[\da-f]{7,40} .*)*`,
    memory: String.raw`<system-reminder>\nAuto-memory is shown below\.[^]*?\n</system-reminder>\n?`,
    "project's folder in ~/.claude": String.raw`(?<=/projects/)-[\w-]+(?=/)`,
    "system version": String.raw`(?<=\n - OS Version: ).*`,
  },
  optionalRequests: {
    "account, flags and quota": { url: String.raw`^https://api\.anthropic\.com/(?!v1/messages)` },
  },
  instructionFiles: [".claude/", ".mcp.json"],
  credentialFiles: ["~/.claude/.credentials.json", "$CLAUDE_CONFIG_DIR/.credentials.json"],
  configFiles: [
    "~/.claude/settings.json",
    "$CLAUDE_CONFIG_DIR/settings.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
  ],
};

import type { Profile } from "../../storage/profile.ts";

/** Claude Code 2.1, which the Claude Agent SDK starts too. */
export const claudeCode: Profile = {
  command: String.raw`^claude(\.exe)?$`,
  userAgent: "^claude-cli/",
  ignoreStdoutFields: [
    // These repeat a tool's result, which is compared at its step.
    "tool_use_result",
    "message.content.*.content",
    "message.content.*.is_error",
    "agent_id",
    "messaging_socket_path",
    "slash_commands",
  ],
  ignorePatterns: {
    "billing header": "^x-anthropic-billing-header: .*",
    "git status": String.raw`This is the git status at the start of the conversation\.[^]{0,16384}?\nRecent commits:\n?([\da-f]{7,40} .*\n)*`,
    memory: String.raw`^<system-reminder>\nAuto-memory is shown below\.[^]*?\n</system-reminder>\n?`,
    "project's folder in ~/.claude": String.raw`/projects/-[\w-]+/`,
    "system version": String.raw`\n - OS Version: .*`,
    "background task": String.raw`<(task-id|output-file|duration_ms)>.{0,512}?</\1>`,
    "progress event": String.raw`\{"type":"(tool_progress|system","subtype":"(background_)?task\w+)".*\n`,
  },
  optionalRequests: {
    "account and feature flags": {
      url: String.raw`^https://api\.anthropic\.com/(?!v1/(messages|chat|files))`,
    },
    quota: { url: "/v1/messages", body: '"max_tokens":1,.*"content":"quota"' },
    title: { url: "/v1/messages", body: '"text":"You are naming a coding session' },
    suggestion: { url: "/v1/messages", body: String.raw`"(text|content)":"\[SUGGESTION MODE: ` },
    recap: { url: "/v1/messages", body: '"(text|content)":"The user stepped away and is coming back' },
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

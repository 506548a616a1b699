import type { Profile } from "../../storage/profile.ts";

/** Gemini CLI 0.72. */
export const geminiCli: Profile = {
  command: "^gemini$",
  userAgent: "^GeminiCLI",
  ignoreFields: ["user_prompt_id", "request.session_id"],
  ignorePatterns: { "project's folder in ~/.gemini": String.raw`\.gemini/tmp/[\w-]+` },
  optionalRequests: {
    telemetry: { url: ":recordCodeAssistMetrics$" },
    "sign-in": { url: String.raw`^https://(oauth2\.googleapis\.com/token|www\.googleapis\.com/oauth2/)` },
    "account and quota": { url: ":(loadCodeAssist|retrieveUserQuota|listExperiments|fetchAdminControls)$" },
    "update check": { url: "/@google(/|%2[Ff])gemini-cli" },
  },
  instructionFiles: [".gemini/", ".agents/", ".geminiignore"],
  credentialFiles: [
    "~/.gemini/oauth_creds.json",
    "~/.gemini/gemini-credentials.json",
    "$GEMINI_CLI_HOME/.gemini/oauth_creds.json",
    "$GEMINI_CLI_HOME/.gemini/gemini-credentials.json",
  ],
};

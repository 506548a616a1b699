import { existsSync } from "node:fs";

/**
 * A program that is not Node may start Node for two reasons. As tooling, like `make`, it starts the agent, which
 * must join the run. As an agent, it starts tools and MCP servers, which must not. Its first model call tells them apart.
 */

/** Names a file that exists once the program above has called a model. */
export const AGENT_MARKER_VARIABLE = "RETAKE_AGENT_MARKER";

/** Whether this Node process belongs to an agent in another language, and so has no tape of its own. */
export function isPartOfAgent(marker = process.env[AGENT_MARKER_VARIABLE]): boolean {
  return marker !== undefined && existsSync(marker);
}

export { type Agent, createAgent } from "./sdk/agent/create-agent.ts";
export { AgentError } from "./sdk/agent/errors.ts";
export type { AgentHook } from "./sdk/agent/hooks.ts";
export type { AgentMessage, LanguageModel } from "./sdk/agent/language-model.ts";
export type { AgentResult } from "./sdk/agent/loop.ts";
export type { AgentEvent, Observer } from "./sdk/agent/observers.ts";
export type { AgentOptions, Compactor } from "./sdk/agent/options.ts";
export type { Recovery } from "./sdk/agent/recovery.ts";
export type { AgentTool } from "./sdk/agent/tools.ts";

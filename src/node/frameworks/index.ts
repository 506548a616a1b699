import { patchLoadedModules } from "../patching/loaded-modules.ts";
import { hasModuleHooks, patchOnLoad } from "../patching/module-hooks.ts";
import { aiSdk, gateThroughTelemetry } from "./ai-sdk.ts";
import { anthropic } from "./anthropic.ts";
import { googleGenai } from "./google-genai.ts";
import { langchain } from "./langchain.ts";
import { mastra } from "./mastra.ts";
import { mcp } from "./mcp.ts";
import { openai } from "./openai.ts";
import { openaiAgents } from "./openai-agents.ts";
import { queues } from "./queues.ts";
import { undici } from "./undici.ts";

const PATCHES = [
  aiSdk,
  anthropic,
  googleGenai,
  langchain,
  mastra,
  mcp,
  openai,
  openaiAgents,
  queues,
  undici,
].flat();

/**
 * Sends the tools of every SDK that is loaded from now on through the gate. `isFirst` says that no other code
 * has run yet.
 */
export function installFrameworkHooks({ isFirst }: { isFirst: boolean }): void {
  if (!hasModuleHooks()) patchOnLoad(PATCHES, { isFirst });
}

let adopted: Promise<void> | undefined;

/** For a process that started without the preload: gates what can still be reached of the SDKs it has loaded. */
export function adoptLoadedFrameworks(): Promise<void> {
  if (!hasModuleHooks()) {
    gateThroughTelemetry();
    try {
      installFrameworkHooks({ isFirst: false });
    } catch {
      // Jest has a module system of its own, which takes no hooks.
    }
    adopted = patchLoadedModules(PATCHES);
  }
  return adopted ?? Promise.resolve();
}

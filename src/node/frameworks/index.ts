import { databases } from "../databases/index.ts";
import { patchLoadedModules } from "../patching/loaded-modules.ts";
import { hasModuleHooks, patchOnLoad } from "../patching/module-hooks.ts";
import { aiSdk, captureThroughTelemetry } from "./ai-sdk.ts";
import { anthropic } from "./anthropic.ts";
import { geminiCli } from "./gemini-cli.ts";
import { googleAdk } from "./google-adk.ts";
import { googleGenai } from "./google-genai.ts";
import { langchain } from "./langchain.ts";
import { mastra } from "./mastra.ts";
import { mcp } from "./mcp.ts";
import { next } from "./next.ts";
import { openai } from "./openai.ts";
import { openaiAgents } from "./openai-agents.ts";
import { pi } from "./pi.ts";
import { queues } from "./queues.ts";
import { strands } from "./strands.ts";
import { undici } from "./undici.ts";

const PATCHES = [
  aiSdk,
  anthropic,
  databases,
  geminiCli,
  googleAdk,
  googleGenai,
  langchain,
  mastra,
  mcp,
  next,
  openai,
  openaiAgents,
  pi,
  queues,
  strands,
  undici,
].flat();

/** Those that can be applied at build time. The others are of packages that must stay outside a bundle. */
export const BUNDLED_PATCHES = PATCHES.filter(
  (patch) => !next.includes(patch) && !patch.names.includes("module"),
);

/** Patches every SDK that is loaded from now on. `isFirst` is true if no other code has run yet. */
export function installFrameworkHooks({ isFirst }: { isFirst: boolean }): void {
  if (!hasModuleHooks()) patchOnLoad(PATCHES, { isFirst });
}

let adopted: Promise<string[]> | undefined;

/**
 * For a process that started without the preload: patches the loaded SDKs as far as their exports allow. Resolves to
 * the packages that could not be patched, and whose tools may run although no reply asks for them.
 */
export function adoptLoadedFrameworks(): Promise<string[]> {
  if (!hasModuleHooks()) {
    captureThroughTelemetry();
    try {
      installFrameworkHooks({ isFirst: false });
    } catch {
      // Jest replaces the module system with one that does not support hooks.
    }
    adopted = patchLoadedModules(PATCHES);
  }
  return adopted ?? Promise.resolve([]);
}

import { syncBuiltinESMExports } from "node:module";
import { host } from "../sdk/host.ts";
import { currentActiveRun, runForStray } from "./active-run.ts";
import { watchChildren } from "./process/children.ts";
import { saveScore } from "./scores.ts";

declare global {
  interface ImportMeta {
    /** Expanded to static imports by scripts/build.js, and by Vite in tests. */
    glob<Module>(pattern: string, options: { eager: true }): Record<string, Module>;
  }
}

/** Each file of that folder is one boundary, and exports `install`. */
const BOUNDARIES = import.meta.glob<{ install(): void }>("./boundaries/*.ts", { eager: true });

/**
 * Installs every boundary, once for each thread, whichever copy of Retake asks. Outside a run each wrapper
 * calls through, so none is ever removed.
 */
export function installBoundaries(): void {
  host.saveScore ??= saveScore;
  if (host.activeRun) return;
  host.activeRun = currentActiveRun;
  host.runForStray = runForStray;
  for (const boundary of Object.values(BOUNDARIES)) boundary.install();
  watchChildren();
  syncBuiltinESMExports();
}

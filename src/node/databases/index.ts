import type { Patch } from "../patching/patch.ts";

/** The patches of each database driver, one line for each. */
export const databases: Patch[] = [
  // Keep this list in alphabetical order.
].flat();

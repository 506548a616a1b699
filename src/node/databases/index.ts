import type { Patch } from "../patching/patch.ts";
import { pg } from "./pg.ts";

/** The patches of each database driver, one line for each. */
export const databases: Patch[] = [pg].flat();

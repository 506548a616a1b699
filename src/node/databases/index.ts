import type { Patch } from "../patching/patch.ts";
import { mysql2 } from "./mysql2.ts";
import { pg } from "./pg.ts";
import { postgres } from "./postgres.ts";

/** The patches of each database driver, one line for each. */
export const databases: Patch[] = [mysql2, pg, postgres].flat();

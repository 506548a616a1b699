import type { Caller } from "../../../src/server/api-types.ts";
import { type Loaded, useApi } from "./queries.ts";

export function useSession(): Loaded<Caller> {
  return useApi("/session");
}

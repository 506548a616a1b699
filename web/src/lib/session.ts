import type { SessionView } from "../../../src/server/api-types.ts";
import { type Loaded, useApi } from "./queries.ts";

export function useSession(): Loaded<SessionView> {
  return useApi("/session");
}

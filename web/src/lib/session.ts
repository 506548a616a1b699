import type { SessionView } from "../../../src/server/api-types.ts";
import { type Loaded, useResource } from "./resource.ts";

export function useSession(): Loaded<SessionView> {
  return useResource("/session");
}

import type { Call } from "../../engine/boundary.ts";
import { plainBody } from "../../engine/kinds/http-body.ts";

const MAX_SITES = 2000;

export interface Read {
  site: string;
  value: unknown;
  /** The number of the request that made it. */
  request: number;
}

/**
 * The times and ids that a server makes once, in the first request that needs them, as a module does that is loaded
 * late. A place in the code that a second request reaches makes no such value.
 */
export class SetupReads {
  readonly #sites = new Set<string>();
  /** By site, the first read of those that only one request has made. */
  readonly #once = new Map<string, Read>();

  /** `isEarly`: its request has not called a model yet. */
  note(read: Read, { isEarly }: { isEarly: boolean }): void {
    const { site, request } = read;
    if (this.#sites.has(site)) {
      if (this.#once.get(site)?.request !== request) this.#once.delete(site);
    } else if (this.#sites.size < MAX_SITES && /^(Date|randomUUID) /.test(site)) {
      this.#sites.add(site);
      if (isEarly) this.#once.set(site, read);
    }
  }

  /** An id may be another user's token, so a request is given only one that it has sent to its model itself. */
  neededBy(request: number, modelCall: Call | undefined): Read[] {
    const isSent = (id: string) => modelCall && "url" in modelCall && plainBody(modelCall)?.includes(id);
    return [...this.#once.values()].filter(
      (read) => read.request !== request && (typeof read.value !== "string" || isSent(read.value)),
    );
  }
}

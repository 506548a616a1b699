import type { Engine } from "../../engine/boundary.ts";
import type { HeaderList } from "../../tape/events.ts";
import type { StoredRequest } from "../../tape/request-events.ts";

/** The contract between a server's boundary and the run of one request. */

export type RequestHead = Omit<StoredRequest, "body">;

export interface ResponseEnd {
  /** `null` where the response had not begun. */
  status: number | null;
  headers: HeaderList;
  /** `abandoned`: the client left. `destroyed`: the server broke the response off. */
  how: "finished" | "abandoned" | "destroyed";
}

/** No method throws. None is called after `responseEnd`, but for the rest of the request's body. */
export interface ExchangeListener {
  /** The engine for all code that handles the request. */
  readonly engine: Engine;
  /** The bytes are not changed later. */
  requestData(bytes: Uint8Array): void;
  requestEnd(): void;
  /** The program may reuse the bytes once this returns. */
  responseData(bytes: Uint8Array): void;
  /** Called before the program hears that its client has left. */
  responseEnd(end: ResponseEnd): void;
}

import type { GatedCall } from "../sdk/host.ts";
import type { HeaderList, StepEnd } from "../tape/events.ts";

/** What the program asks of the outside world. */
export type Crossing = HttpCrossing | GatedCall;

export interface HttpCrossing {
  kind: "http";
  method: string;
  url: string;
  /** Names in lower case. */
  headers: HeaderList;
  body: string | Uint8Array | undefined;
}

/** A request as a fork's patches leave it. */
export interface SentRequest {
  url: string;
  headers?: HeaderList | undefined;
  body: string;
}

export interface ResponseHead {
  type: "response";
  status: number;
  statusText: string;
  headers: HeaderList;
  redirectedTo?: string | undefined;
}

export interface Ending {
  type: "end";
  outcome: StepEnd["outcome"];
  /** What was returned or thrown. */
  value?: unknown;
  sync?: boolean | undefined;
  injected?: boolean | undefined;
}

/** What comes back, one piece at a time. It looks the same whether it is live or from a tape. */
export type Delivery =
  | ResponseHead
  | { type: "chunk"; bytes: Uint8Array }
  | { type: "iterator"; async: boolean; awaited: boolean }
  | { type: "yield"; value: unknown }
  | Ending;

export function contentTypeOf(headers: HeaderList): string | undefined {
  return headers.find(([name]) => name === "content-type")?.[1];
}

import { isRecord } from "../base/json.ts";
import type { Bytes, HeaderList, RunInput, RunOutput } from "./events.ts";

/** The values of `run.input` and `run.output` in the run of a request. */

export const REQUEST = "request";
export const RESPONSE = "response";

export interface StoredRequest {
  method: string;
  /** The path and the query. */
  url: string;
  headers: HeaderList;
  /** Decompressed. */
  body?: StoredContent | undefined;
  /** How the request reached the server. */
  socket?: { remoteAddress?: string | undefined; encrypted?: true | undefined } | undefined;
  /** Which of the process's servers took it: the port that it asked for, and how many had begun to listen before it. */
  server?: { port: number | string; index: number } | undefined;
}

export interface StoredResponse {
  /** `null` where the client left before the response had begun. */
  status: number | null;
  headers: HeaderList;
  /** Decompressed. */
  body?: StoredContent | undefined;
  /** The connection closed before the response had ended. */
  aborted?: true | undefined;
}

export interface StoredContent extends Omit<Bytes, "held"> {
  /** Why this is only the start of the body. `unread`: the rest had not arrived. */
  cut?: "over limit" | "unread" | undefined;
}

export function requestIn({ kind, value }: Pick<RunInput, "kind" | "value">): StoredRequest | undefined {
  if (kind !== REQUEST || !isRecord(value)) return undefined;
  const isValid = typeof value.method === "string" && typeof value.url === "string" && hasContent(value);
  return isValid ? (value as unknown as StoredRequest) : undefined;
}

export function responseIn({ kind, value }: Pick<RunOutput, "kind" | "value">): StoredResponse | undefined {
  if (kind !== RESPONSE || !isRecord(value)) return undefined;
  const isValid = (value.status === null || typeof value.status === "number") && hasContent(value);
  return isValid ? (value as unknown as StoredResponse) : undefined;
}

function hasContent({ headers, body = {} }: Record<string, unknown>): boolean {
  const isText = (value: unknown) => typeof value === "string";
  const isHeader = (header: unknown) => Array.isArray(header) && header.length === 2 && header.every(isText);
  const isBody = isRecord(body) && isText(body.text ?? "") && isText(body.base64 ?? "");
  return Array.isArray(headers) && headers.every(isHeader) && isBody;
}

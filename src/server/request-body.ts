import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { Context, MiddlewareHandler } from "hono";
import { systemCode } from "../base/errors.ts";
import { tryParseJson } from "../base/json.ts";
import { formatLimit } from "../interop/input/limits.ts";
import type { AppEnv } from "./env.ts";
import { HttpError } from "./http-error.ts";

/** The body as it arrives. Bytes are counted, since a request need not declare its length. */
export async function* bodyChunks(c: Context, maxBytes: number): AsyncGenerator<Uint8Array> {
  if (Number(c.req.header("Content-Length")) > maxBytes) throw tooLarge(maxBytes);
  let size = 0;
  // Cancelling would drop the connection before the client has been told why.
  for await (const chunk of c.req.raw.body?.values({ preventCancel: true }) ?? []) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(maxBytes);
    yield chunk;
  }
}

/** The body as it was sent. */
export async function wholeBody(c: Context, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of bodyChunks(c, maxBytes)) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** The whole body, decompressed. The limit holds both before and after. */
export async function readBody(c: Context<AppEnv>): Promise<Buffer> {
  const maxBytes = c.var.limits.bodyBytes;
  const encoding = c.req.header("Content-Encoding")?.trim().toLowerCase() || "identity";
  if (encoding !== "gzip" && encoding !== "identity") {
    throw new HttpError(415, "bad_input", `The content encoding must be gzip or none, not "${encoding}"`);
  }

  const bytes = await wholeBody(c, maxBytes);
  if (encoding === "identity" || bytes.length === 0) return bytes;
  try {
    return await promisify(gunzip)(bytes, { maxOutputLength: maxBytes });
  } catch (error) {
    if (systemCode(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge(maxBytes);
    throw new HttpError(400, "bad_input", "The request's body is not valid gzip");
  }
}

/**
 * Prepares a JSON body for the route's validator, which would read it without a limit, not decompress it, and refuse
 * the content type that `curl -d` sends.
 */
export const bodyAsJson: MiddlewareHandler<AppEnv> = async (c, next) => {
  const body = (await readBody(c)).toString();
  if (tryParseJson(body) === undefined)
    throw new HttpError(400, "bad_input", "The request's body is not JSON");
  const { url, method, signal } = c.req.raw;
  c.req.raw = new Request(url, { method, signal, body, headers: { "Content-Type": "application/json" } });
  await next();
};

function tooLarge(maxBytes: number): HttpError {
  return new HttpError(413, "too_large", `The request's body is over the limit of ${formatLimit(maxBytes)}`);
}

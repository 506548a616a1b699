import { isUtf8 } from "node:buffer";
import { asBuffer } from "../../base/bytes.ts";
import { type Json, tryParseJson } from "../../base/json.ts";
import { listIn } from "../../base/lists.ts";
import { type HeaderList, headerOf } from "../../tape/events.ts";
import type { HttpCall } from "../boundary.ts";
import { decompressed } from "./http-coding.ts";
import type { StreamEncoder } from "./step-kind.ts";

/** Request bodies without what varies between equal requests: compression, a form's boundary and its order. */

/** A form's boundary is random, so a tape holds this one in its place. */
export const FORM_BOUNDARY = "retake-form-boundary";

const URL_ENCODED = /^[^\s=&]+=[^\s&]*(&[^\s&]*)*$/;

/** The body as it is stored and decoded: uncompressed, with the fixed boundary, and as text if it is UTF-8. */
export function plainBody({ body, headers }: HttpCall): string | Buffer | undefined {
  if (body === undefined) return undefined;
  const boundary = boundaryOf(headers);
  if (typeof body === "string") return boundary ? withFixedBoundary(body, boundary) : body;

  let bytes = decompressed(asBuffer(body), headers);
  if (boundary) bytes = Buffer.from(withFixedBoundary(bytes.toString("latin1"), boundary), "latin1");
  return isUtf8(bytes) ? bytes.toString() : bytes;
}

export function boundaryOf(headers: HeaderList): string | undefined {
  return /^multipart\/.*boundary="?([^";]+)/i.exec(headerOf(headers, "content-type") ?? "")?.[1];
}

/** Gives a streamed form the fixed boundary on its way to `encoder`. */
export function fixingBoundary(boundary: string, encoder: StreamEncoder): StreamEncoder {
  const delimiter = `--${boundary}`;
  /** The end of the last piece, which may be the start of a delimiter. */
  let tail = "";
  return {
    push(bytes) {
      const parts = (tail + Buffer.from(bytes).toString("latin1")).split(delimiter);
      const last = parts.pop() ?? "";
      tail = last.slice(1 - delimiter.length);
      const settled = [...parts, last.slice(0, last.length - tail.length)].join(`--${FORM_BOUNDARY}`);
      const piece = encoder.push(Buffer.from(settled, "latin1"));
      return { ...piece, held: (piece.held ?? 0) + tail.length };
    },
    flush() {
      const last = Buffer.from(tail, "latin1");
      tail = "";
      return encoder.flush(last);
    },
  };
}

/** JSON as its value, and a form as its values by field name. Any other text is returned as it is. */
export function bodyMeaning(text: string): Json {
  const json = tryParseJson(text);
  if (json !== undefined) return json;
  if (URL_ENCODED.test(text)) return byName(urlEncodedFields(text));
  const parts = multipartFields(text);
  return parts ? byName(parts) : text;
}

function withFixedBoundary(text: string, boundary: string): string {
  return text.replaceAll(`--${boundary}`, `--${FORM_BOUNDARY}`);
}

/** Escapes that are not UTF-8 are kept as they are, since decoding would make all of them equal. */
export function urlEncodedFields(text: string): [string, string][] {
  return [...new URLSearchParams(text.replace(/(?:%[89a-f][\da-f])+/gi, keptUnlessUtf8))];
}

function keptUnlessUtf8(escapes: string): string {
  return isUtf8(Buffer.from(escapes.replaceAll("%", ""), "hex")) ? escapes : escapes.replaceAll("%", "%25");
}

/** A file that is not text is named by its hash, which a diff can show. */
function partContent(content: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what text does not have
  if (!/[\0-\x08\x0e-\x1f]/.test(content)) return content;
  const hash = process.getBuiltinModule("node:crypto").createHash("sha256").update(content).digest("hex");
  return `${content.length} bytes, hash ${hash.slice(0, 32)}`;
}

function multipartFields(text: string): [string, Json][] | undefined {
  const delimiter = /^--[^\r\n]{1,70}(?=\r\n)/.exec(text)?.[0];
  const parts = delimiter === undefined ? [] : `\r\n${text}`.split(`\r\n${delimiter}`);
  if (parts.at(-1)?.trimEnd() !== "--") return undefined;
  return parts.slice(1, -1).map((part) => {
    const headEnd = part.indexOf("\r\n\r\n");
    const [head, content] = [part.slice(0, Math.max(0, headEnd)), part.slice(headEnd + 4)];
    const name = /[; ]name="([^"]*)"/i.exec(head)?.[1] ?? "";
    return [name, { headers: head.trim().split("\r\n").sort(), content: partContent(content) }];
  });
}

/** The order of fields means nothing, but the order of one field's values does. */
function byName(fields: [string, Json][]): Json {
  const values = new Map<string, Json[]>();
  for (const [name, value] of fields) listIn(values, name).push(value);
  return Object.fromEntries(values);
}

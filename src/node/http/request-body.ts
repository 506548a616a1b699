import { PassThrough, type Readable } from "node:stream";
import { types } from "node:util";
import { asBuffer } from "../../base/bytes.ts";
import { FORM_BOUNDARY } from "../../engine/kinds/http-body.ts";
import { type HttpRequest, STREAMED } from "./client.ts";

/** The kinds of request body that `fetch` and undici both accept. */

export interface RequestBody {
  body: HttpRequest["body"];
  /** Where a streamed body comes from. */
  source?: AsyncIterable<Uint8Array> | undefined;
  /** `source` is a copy, so the real request can keep the program's own body and its length. */
  isCopy?: boolean;
}

/** Bytes are not copied. `undefined` for a value of any other kind. */
export function readBody(body: unknown): RequestBody | undefined {
  if (body === undefined || body === null) return { body: undefined };
  if (typeof body === "string") return { body };
  if (typeof body !== "object") return undefined;
  if (types.isAnyArrayBuffer(body)) return { body: Buffer.from(body) };
  if (ArrayBuffer.isView(body)) return { body: asBuffer(body) };

  // The `form-data` package has the tag of a form, but is a stream of the old kind, which cannot be iterated.
  if (Symbol.asyncIterator in body) return { body: STREAMED, source: body as AsyncIterable<Uint8Array> };
  if ("pipe" in body) return { body: STREAMED, source: iterable(body as Readable) };
  const type = Object.prototype.toString.call(body);
  if (type === "[object FormData]") return copyOf(formParts(body as FormData));
  return type === "[object Blob]" || type === "[object File]" ? copyOf((body as Blob).stream()) : undefined;
}

export function copyOf(source: AsyncIterable<Uint8Array> | null): RequestBody {
  return { body: STREAMED, source: source ?? undefined, isCopy: true };
}

function iterable(stream: Readable): Readable {
  const output = new PassThrough();
  return stream.on("error", (error) => output.destroy(error)).pipe(output);
}

/** The form as it is now, as multipart text with the fixed boundary. The client sends it with a random one. */
function formParts(form: FormData): AsyncIterable<Uint8Array> {
  const fields = [...form];
  return (async function* () {
    for (const [name, value] of fields) {
      const field = `--${FORM_BOUNDARY}\r\nContent-Disposition: form-data; name=${JSON.stringify(name)}`;
      if (typeof value === "string") {
        yield Buffer.from(`${field}\r\n\r\n${value}\r\n`);
        continue;
      }
      const type = value.type || "application/octet-stream";
      yield Buffer.from(`${field}; filename=${JSON.stringify(value.name)}\r\nContent-Type: ${type}\r\n\r\n`);
      yield* value.stream();
      yield Buffer.from("\r\n");
    }
    yield Buffer.from(`--${FORM_BOUNDARY}--\r\n`);
  })();
}

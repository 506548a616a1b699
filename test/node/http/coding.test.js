import zlib from "node:zlib";
import { expect, test } from "vitest";
import { decodeWhole, MAX_SALVAGED_BYTES } from "../../../src/engine/kinds/http-coding.ts";
import { BodyDecoder } from "../../../src/node/http/body-decoder.ts";
import { BodyFramer } from "../../../src/node/http/body-framer.ts";

const TEXT = Buffer.from("A line of text, é.\n".repeat(20_000));

const CODINGS = [
  ["gzip", zlib.gzipSync, zlib.gunzipSync],
  ["deflate", zlib.deflateSync, zlib.inflateSync],
  ["deflate-raw", zlib.deflateRawSync, zlib.inflateRawSync],
  ["br", zlib.brotliCompressSync, zlib.brotliDecompressSync],
  ["zstd", zlib.zstdCompressSync, zlib.zstdDecompressSync],
  [
    "gzip, br",
    (text) => zlib.brotliCompressSync(zlib.gzipSync(text)),
    (body) => zlib.gunzipSync(zlib.brotliDecompressSync(body)),
  ],
].filter(([, compress]) => compress);

async function decoded(coding, body, chunkBytes) {
  const decoder = new BodyDecoder([["content-encoding", coding.replace("-raw", "")]], body);
  const pieces = [];
  for (let at = 0; at < body.length; at += chunkBytes) {
    for await (const piece of decoder.decode(body.subarray(at, at + chunkBytes))) pieces.push(piece);
  }
  const all = (field) => Buffer.concat(pieces.map((piece) => piece[field]));
  return { pieces, text: all("bytes"), encoded: all("encoded") };
}

function framed(pieces) {
  const framer = new BodyFramer();
  return Buffer.concat([...pieces.map(({ bytes, coding }) => framer.encode(bytes, coding)), framer.end()]);
}

test.each(CODINGS)(
  "%s survives being decoded in chunks and framed again",
  async (coding, compress, decompress) => {
    const body = compress(TEXT);
    const { pieces, text, encoded } = await decoded(coding, body, 50);
    expect([text.equals(TEXT), encoded.equals(body), decompress(framed(pieces)).equals(TEXT)]).toEqual([
      true,
      true,
      true,
    ]);
  },
);

test.each(CODINGS.filter(([coding]) => /^(gzip|zstd)$/.test(coding)))(
  "every frame of %s is decoded",
  async (coding, compress) => {
    const body = Buffer.concat([compress("one "), compress("two")]);
    for (const chunkBytes of [1, 100])
      expect(String((await decoded(coding, body, chunkBytes)).text)).toBe("one two");
  },
);

test("zstd is undone on every Node, streamed or whole", async () => {
  const body = framed([{ bytes: TEXT, coding: "zstd" }]);
  expect((await decoded("zstd", body, 5000)).text.equals(TEXT)).toBe(true);
  expect(decodeWhole(body, ["zstd"]).equals(TEXT)).toBe(true);
});

test("a chunk that decodes to much text comes in short pieces", async () => {
  const { pieces } = await decoded("gzip", zlib.gzipSync(Buffer.alloc(3_000_000)), 1e6);
  expect(Math.max(...pieces.map(({ bytes }) => bytes.length))).toBeLessThan(500_000);
});

test("a wrong checksum loses no text, and is still an error when framed again", async () => {
  const { pieces, text } = await decoded(
    "gzip",
    zlib.gzipSync(TEXT).fill(0, zlib.gzipSync(TEXT).length - 8),
    500,
  );
  expect(text.subarray(0, TEXT.length).equals(TEXT)).toBe(true);
  expect(() => zlib.gunzipSync(framed(pieces))).toThrow(expect.objectContaining({ code: "Z_DATA_ERROR" }));
});

test("text that only claims to be compressed stays as it is", async () => {
  expect(String(framed((await decoded("gzip", Buffer.from("Plain text"), 4)).pieces))).toBe("Plain text");
});

test.each(["gzip, aws-chunked", "aws-chunked,gzip", "gzip, utf-8"])(
  "%s is undone as gzip",
  async (coding) => {
    expect((await decoded(coding, zlib.gzipSync(TEXT), 50)).text.equals(TEXT)).toBe(true);
  },
);

test("a compressed upload in aws-chunked frames is decoded, streamed or whole", async () => {
  const zipped = zlib.gzipSync("A secret text");
  const frames = [zipped.subarray(0, 20), zipped.subarray(20)].flatMap((part) => [
    `${part.length.toString(16)};chunk-signature=ab\r\n`,
    part,
    "\r\n",
  ]);
  const body = Buffer.concat(
    [...frames, "0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"].map((part) => Buffer.from(part)),
  );
  for (const chunkBytes of [1, 1000])
    expect(String((await decoded("gzip, aws-chunked", body, chunkBytes)).text)).toBe("A secret text");
  expect(String(decodeWhole(body, ["aws-chunked", "gzip"]))).toBe("A secret text");
});

test("a damaged body is salvaged only up to a limit, and its compressed bytes are then not kept", async () => {
  const body = zlib.gzipSync(Buffer.alloc(2 * MAX_SALVAGED_BYTES));
  body.fill(0, body.length - 8);
  expect(decodeWhole(body, ["gzip"]).length).toBeLessThanOrEqual(MAX_SALVAGED_BYTES);
  const kept = [];
  for await (const { encoded } of new BodyDecoder([["content-encoding", "gzip"]], body).decode(body))
    kept.push(encoded);
  expect(kept).toContain(undefined);
});

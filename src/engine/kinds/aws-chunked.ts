/** `aws-chunked` frames an S3 upload: a line with a length in hex before each chunk, and trailers after the last. */

export function startsAwsChunk(start: Uint8Array): boolean {
  return /^[\da-f]+(;|\r\n)/i.test(Buffer.from(start.subarray(0, 18)).toString("latin1"));
}

/** Returns a function that takes the body a piece at a time, and gives the content of its chunks. */
export function awsChunkReader(): (bytes: Buffer) => Buffer {
  let line = "";
  let contentLeft = 0;
  let hasEnded = false;
  return (bytes) => {
    const parts: Buffer[] = [];
    for (let at = 0; at < bytes.length && !hasEnded; ) {
      if (contentLeft > 0) {
        const part = bytes.subarray(at, at + contentLeft);
        parts.push(part);
        contentLeft -= part.length;
        at += part.length;
        continue;
      }
      const end = bytes.indexOf("\n", at) + 1 || bytes.length;
      line += bytes.toString("latin1", at, end);
      at = end;
      if (!line.endsWith("\n")) continue;
      // The line after a chunk's content is empty, and has no length.
      const length = Number.parseInt(line, 16);
      [line, contentLeft, hasEnded] = ["", length || 0, length === 0];
    }
    return Buffer.concat(parts);
  };
}

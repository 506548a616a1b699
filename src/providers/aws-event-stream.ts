/**
 * Amazon's binary event stream. A frame is: total length, header length, CRC of those two, headers, payload,
 * CRC of everything before it. Integers are 32 bits, big-endian.
 */

export const AWS_EVENT_STREAM = "application/vnd.amazon.eventstream";

const PRELUDE_BYTES = 12;
const CRC_BYTES = 4;
const STRING_TYPE = 7;
/** The size of a header's value by its type. Bytes (6) and strings (7) state their own. */
const VALUE_BYTES = [0, 0, 1, 2, 4, 8, undefined, undefined, 8, 16];

export interface AwsFrame {
  headers: Map<string, string>;
  payload: string;
}

/** The frames up to the first that is cut short or malformed. */
export function readAwsFrames(bytes: Buffer): AwsFrame[] {
  const frames: AwsFrame[] = [];
  for (let at = 0; at + PRELUDE_BYTES <= bytes.length; ) {
    const end = at + bytes.readUInt32BE(at);
    const payloadStart = at + PRELUDE_BYTES + bytes.readUInt32BE(at + 4);
    if (end > bytes.length || payloadStart > end - CRC_BYTES) break;
    frames.push({
      headers: readHeaders(bytes.subarray(at + PRELUDE_BYTES, payloadStart)),
      payload: bytes.toString("utf8", payloadStart, end - CRC_BYTES),
    });
    at = end;
  }
  return frames;
}

function readHeaders(bytes: Buffer): Map<string, string> {
  const headers = new Map<string, string>();
  for (let at = 0; at < bytes.length; ) {
    const nameEnd = at + 1 + bytes.readUInt8(at);
    if (nameEnd + 3 > bytes.length) break;
    const type = bytes.readUInt8(nameEnd);
    const end = nameEnd + 1 + (VALUE_BYTES[type] ?? 2 + bytes.readUInt16BE(nameEnd + 1));
    if (type === STRING_TYPE) {
      headers.set(bytes.toString("utf8", at + 1, nameEnd), bytes.toString("utf8", nameEnd + 3, end));
    }
    at = end;
  }
  return headers;
}

export function awsFrame(eventType: string, event: unknown): Uint8Array {
  const headers = Buffer.concat([
    stringHeader(":event-type", eventType),
    stringHeader(":content-type", "application/json"),
    stringHeader(":message-type", "event"),
  ]);
  const payload = Buffer.from(JSON.stringify(event));
  const frame = Buffer.concat([Buffer.alloc(PRELUDE_BYTES), headers, payload, Buffer.alloc(CRC_BYTES)]);
  // Asked for here, so that a program that is only recorded does not load it.
  const { crc32 } = process.getBuiltinModule("node:zlib");
  frame.writeUInt32BE(frame.length, 0);
  frame.writeUInt32BE(headers.length, 4);
  frame.writeUInt32BE(crc32(frame.subarray(0, 8)), 8);
  frame.writeUInt32BE(crc32(frame.subarray(0, -CRC_BYTES)), frame.length - CRC_BYTES);
  return frame;
}

/** For short ASCII names and values. */
function stringHeader(name: string, value: string): Buffer {
  return Buffer.from([
    name.length,
    ...Buffer.from(name),
    STRING_TYPE,
    0,
    value.length,
    ...Buffer.from(value),
  ]);
}

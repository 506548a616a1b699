import { createRequire } from "node:module";
import type * as Smithy from "@smithy/eventstream-codec";

/**
 * Amazon's binary event stream. A frame is: total length, header length, checksum of those two, headers, payload,
 * checksum of everything before it. Integers are 32 bits, big-endian.
 */

export const AWS_EVENT_STREAM = "application/vnd.amazon.eventstream";

const PRELUDE_BYTES = 12;
const CHECKSUM_BYTES = 4;

export interface AwsFrame {
  /** The headers whose values are strings. */
  headers: Map<string, string>;
  payload: string;
}

let loaded: { codec: Smithy.EventStreamCodec; marshaller: Smithy.HeaderMarshaller } | undefined;

/** Loaded on first use, because it takes tens of milliseconds and most programs never call Bedrock. */
function smithy() {
  if (loaded) return loaded;
  const library = createRequire(import.meta.url)("@smithy/eventstream-codec") as typeof Smithy;
  const toText = (bytes: Uint8Array | string) => Buffer.from(bytes).toString();
  const toBytes = (text: string) => Buffer.from(text);
  loaded = {
    codec: new library.EventStreamCodec(toText, toBytes),
    marshaller: new library.HeaderMarshaller(toText, toBytes),
  };
  return loaded;
}

/**
 * The frames before the first one that is cut short or has impossible lengths. The library's `decode` cannot be
 * used: it verifies checksums, and those no longer hold where redaction overwrote a secret.
 */
export function readAwsFrames(bytes: Buffer): AwsFrame[] {
  const frames: AwsFrame[] = [];
  for (let at = 0; at + PRELUDE_BYTES <= bytes.length; ) {
    const end = at + bytes.readUInt32BE(at);
    const payloadStart = at + PRELUDE_BYTES + bytes.readUInt32BE(at + 4);
    if (end > bytes.length || payloadStart > end - CHECKSUM_BYTES) break;
    frames.push({
      headers: readHeaders(bytes.subarray(at + PRELUDE_BYTES, payloadStart)),
      payload: bytes.toString("utf8", payloadStart, end - CHECKSUM_BYTES),
    });
    at = end;
  }
  return frames;
}

/** Damaged headers read as none, so that the frames after them are still decoded. */
function readHeaders({ buffer, byteOffset, byteLength }: Buffer): Map<string, string> {
  const { marshaller } = smithy();
  try {
    const headers = Object.entries(marshaller.parse(new DataView(buffer, byteOffset, byteLength)));
    return new Map(headers.flatMap(([name, { type, value }]) => (type === "string" ? [[name, value]] : [])));
  } catch {
    return new Map();
  }
}

export function awsFrame(eventType: string, event: unknown): Uint8Array {
  return smithy().codec.encode({
    headers: {
      ":event-type": { type: "string", value: eventType },
      ":content-type": { type: "string", value: "application/json" },
      ":message-type": { type: "string", value: "event" },
    },
    body: Buffer.from(JSON.stringify(event)),
  });
}

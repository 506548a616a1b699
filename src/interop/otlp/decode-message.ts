import {
  type DescField,
  type DescMessage,
  fromBinary,
  type MessageShape,
  ScalarType,
} from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { MAX_VALUE_DEPTH } from "./span.ts";

/** An empty field takes two bytes on the wire and about a hundred in memory, so a limit on bytes is not enough. */
const MAX_FIELDS = 2_000_000;
/** One level of a nested value takes up to three messages, and a few more enclose the attribute. */
const MAX_DEPTH = 3 * (MAX_VALUE_DEPTH + 3);

/** Decodes a message from an untrusted sender. Throws if it is damaged, too deep or has too many fields. */
export function decodeMessage<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
): MessageShape<Schema> {
  const mayExceed = bytes.length > 2 * MAX_FIELDS;
  if (mayExceed && countFields(schema, new BinaryReader(bytes), bytes.length, 0) > MAX_FIELDS) {
    throw new Error(`one ${schema.name} has more than ${MAX_FIELDS} fields, which is the limit`);
  }
  return fromBinary(schema, bytes, { readUnknownFields: false, recursionLimit: MAX_DEPTH });
}

/** Counts the fields of a message and of those inside it. It stops once the count is past the limit. */
function countFields(schema: DescMessage, reader: BinaryReader, end: number, depth: number): number {
  let count = 0;
  for (; reader.pos < end && count <= MAX_FIELDS; count++) {
    const [number, type] = reader.tag();
    const field = schema.fields.find((each) => each.number === number);
    // The decoder ignores wire types, so it would read such a field differently from this count.
    if (field && type !== wireTypeOf(field)) throw new Error(`"${field.name}" has the wrong wire type`);
    if (field?.message && depth < MAX_DEPTH) {
      count += countFields(field.message, reader, reader.uint32() + reader.pos, depth + 1);
    } else {
      reader.skip(type, number);
    }
  }
  return count;
}

/** Covers the types that `otlp.proto` uses. */
function wireTypeOf({ message, scalar }: DescField): WireType {
  if (message || scalar === ScalarType.STRING || scalar === ScalarType.BYTES) return WireType.LengthDelimited;
  return scalar === ScalarType.DOUBLE || scalar === ScalarType.FIXED64 ? WireType.Bit64 : WireType.Varint;
}

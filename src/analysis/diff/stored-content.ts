import { createHash } from "node:crypto";
import { canonicalJson, type Json, tryParseJson, withoutFields } from "../../base/json.ts";
import type { Tape } from "../../tape/tape.ts";
import { comparedOutput } from "../command-output.ts";
import type { ScannedStep } from "../scanner.ts";
import { readRaw } from "../step-detail.ts";
import type { StoredContent } from "../step-kinds.ts";
import { readMessages, streamedBody } from "../traffic.ts";
import type { Direction, RawBody, TrafficMessage } from "../types.ts";

/** Messages in one direction are compared by value up to this total size, and by one digest after it. */
const MAX_COMPARED_BYTES = 1_000_000;

/** Reads the bodies and messages of a step for comparison. `ignored` are dotted paths of request fields. */
export function storedContent(
  tape: Tape,
  { view: { n }, fileDigests }: ScannedStep,
  ignored: readonly string[],
): StoredContent {
  return {
    fileDigest: (path) => fileDigests?.get(path) ?? "",
    bodies() {
      const { request, response } = readRaw(tape, n, { lazyBlobs: true }) ?? {};
      const sent = request?.body?.omittedBytes ? streamedBodyDigest(tape, n) : comparable(request?.body);
      return { request: withoutFields(sent, ignored), response: comparable(response?.body) };
    },
    messages: (direction) => comparedMessages(tape, n, direction, direction === "sent" ? ignored : []),
    output: (fd) => comparedOutput(tape, n, fd),
  };
}

/** Each direction is compared by itself, because timing decides how the two interleave. */
function comparedMessages(tape: Tape, n: number, direction: Direction, ignored: readonly string[]): Json[] {
  const kept: Json[] = [];
  const rest = createHash("sha256");
  let [bytes, restCount] = [0, 0];
  for (const message of readMessages(tape, n)) {
    if (message.direction !== direction) continue;
    const value = withoutFields(comparable(message), ignored);
    const text = canonicalJson(value);
    bytes += text.length;
    if (bytes <= MAX_COMPARED_BYTES) {
      kept.push(value);
    } else {
      rest.update(`${text}\n`);
      restCount++;
    }
  }
  return restCount === 0 ? kept : [...kept, `${restCount} more, with SHA-256 ${rest.digest("hex")}`];
}

function streamedBodyDigest(tape: Tape, n: number): string {
  const hash = createHash("sha256");
  let bytes = 0;
  for (const piece of streamedBody(tape, n)) {
    hash.update(piece);
    bytes += piece.length;
  }
  return `${bytes} bytes with SHA-256 ${hash.digest("hex")}`;
}

/** JSON text is compared by value, so that spacing and key order make no difference. */
function comparable(content: RawBody | TrafficMessage | null | undefined): Json {
  const { text, base64, value }: Pick<TrafficMessage, "text" | "base64" | "value"> = content ?? {};
  return text === undefined ? (base64 ?? value ?? null) : (tryParseJson(text) ?? text);
}

/** The versions of a file that only grows share one allocation, so that each costs only what was appended. */

/** By allocation, the length of the longest version in it. */
const usedLengths = new WeakMap<ArrayBufferLike, number>();

/** `bytes` and then `tail`. `bytes` itself stays as it is. */
export function appended(bytes: Buffer, tail: Buffer): Buffer {
  const length = bytes.length + tail.length;
  const hasRoom = usedLengths.get(bytes.buffer) === bytes.length && length <= bytes.buffer.byteLength;
  const whole = Buffer.from(hasRoom ? bytes.buffer : new ArrayBuffer(2 * length), 0, length);
  if (!hasRoom) bytes.copy(whole);
  tail.copy(whole, bytes.length);
  usedLengths.set(whole.buffer, length);
  return whole;
}

/** What `after` has beyond `before`. `undefined` unless it begins with all of that, and is longer. */
export function tailOf(before: Buffer, after: Buffer): Buffer | undefined {
  if (after.length <= before.length) return undefined;
  const isShared = after.buffer === before.buffer && after.byteOffset === before.byteOffset;
  return isShared || before.equals(after.subarray(0, before.length))
    ? after.subarray(before.length)
    : undefined;
}

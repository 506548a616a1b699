import fc from "fast-check";

/** Arbitraries that damage a good input, for fuzzing readers. */

const ODD_VALUES = [
  null,
  true,
  0,
  -1,
  1e308,
  "",
  "__proto__",
  "[",
  [],
  [null],
  [[]],
  {},
  { type: {} },
  { toString: 1 },
];

/** `bytes` with a few bytes overwritten, a stretch removed, or its end cut off. */
export function damagedBytes(bytes) {
  const place = fc.nat(bytes.length - 1);
  const overwritten = fc.array(fc.tuple(place, fc.nat(255)), { minLength: 1, maxLength: 4 }).map((edits) => {
    const copy = Buffer.from(bytes);
    for (const [at, byte] of edits) copy[at] = byte;
    return copy;
  });
  const gapped = fc
    .tuple(place, fc.nat(40))
    .map(([at, size]) => Buffer.concat([bytes.subarray(0, at), bytes.subarray(at + size)]));
  return fc.oneof(
    overwritten,
    gapped,
    place.map((at) => bytes.subarray(0, at)),
  );
}

/** Every copy of `value` in which one value, at any depth, is of a wrong shape. */
export function* misshapen(value) {
  yield* ODD_VALUES;
  if (typeof value !== "object" || value === null) return;
  for (const [key, child] of Object.entries(value)) {
    for (const odd of misshapen(child))
      yield Array.isArray(value) ? value.with(Number(key), odd) : { ...value, [key]: odd };
  }
}

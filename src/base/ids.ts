const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";
const RUN_ID_LENGTH = 16;
const RUN_ID = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;

// Taken at load, before the recorder wraps it: our own ids are never part of a recording.
const random = Math.random;

/** Random rather than sortable, so that a few characters name a run and keys spread across database ranges. */
export function newRunId(): string {
  // Mixed with the clock, since programs and test runners sometimes seed or stub Math.random.
  let clock = process.hrtime.bigint();
  let id = "";
  while (id.length < RUN_ID_LENGTH) {
    id += ALPHABET[Math.floor(random() * ALPHABET.length) ^ Number(clock & 31n)];
    clock >>= 3n;
  }
  return id;
}

/** A run id derived from `identity`, so that importing the same source again gives the same id. */
export function runIdFor(identity: string): string {
  const digest = process.getBuiltinModule("node:crypto").createHash("sha256").update(identity).digest();
  return Array.from(digest.subarray(0, RUN_ID_LENGTH), (byte) => ALPHABET[byte % ALPHABET.length]).join("");
}

/** Ids become file names, so one that arrives in a tape or a request must pass this first. */
export function isRunId(text: string): boolean {
  return RUN_ID.test(text);
}

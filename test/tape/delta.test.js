import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { BodyEncoder } from "../../src/redaction/body-encoder.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { applyDelta, diffText } from "../../src/tape/delta.ts";
import { rebuild } from "../../src/tape/rebuild.ts";
import { prose } from "./prose.js";

const SEEDED = { seed: 1, numRuns: 200 };
const piece = fc.oneof(
  fc.string({ unit: "grapheme", maxLength: 20 }),
  fc.nat(20).map((seed) => prose(seed, 150)),
  fc.constant("😀".repeat(40)),
  fc.constant("x".repeat(200)),
);
const edit = fc.record({ at: fc.nat(), removed: fc.nat(3), added: fc.array(piece, { maxLength: 3 }) });

/** Each version is a list of pieces, made from the one before by a few edits. */
function versions(first, rounds) {
  const all = [first];
  for (const edits of rounds) {
    const next = [...all.at(-1)];
    for (const { at, removed, added } of edits) next.splice(at % (next.length + 1), removed, ...added);
    all.push(next);
  }
  return all;
}

const history = (item) =>
  fc.tuple(fc.array(item, { maxLength: 12 }), fc.array(fc.array(edit, { maxLength: 3 }), { maxLength: 6 }));

test("a delta gives back its text, alone and in a chain, and never splits a surrogate pair", () => {
  const property = fc.property(history(piece), ([first, rounds]) => {
    const texts = versions(first, rounds).map((pieces) => pieces.join(""));
    const chain = [[texts[0]]];
    for (const [index, text] of texts.slice(1).entries()) {
      const delta = diffText(texts[index], text);
      chain.unshift(delta);
      expect(applyDelta(texts[index], delta)).toBe(text);
      expect(rebuild(chain)).toBe(text);
      expect(delta.every((op) => typeof op !== "string" || op.isWellFormed())).toBe(true);
    }
  });
  fc.assert(property, SEEDED);
});

test("scrubbing only what is new equals scrubbing the whole", () => {
  const secret = "correct-horse-battery";
  const image = `data:image/png;base64,${Buffer.from(prose(1, 6000)).toString("base64")}`;
  const risky = fc.constantFrom(
    secret,
    secret.slice(0, 9),
    secret.slice(9),
    " jo@example.com ",
    image,
    "<blob:",
    "<secret:X>",
    '"',
    "\n",
  );
  const riskyEdit = fc.record({
    at: fc.nat(),
    removed: fc.nat(2),
    added: fc.array(fc.oneof(piece, risky), { maxLength: 4 }),
  });
  const rounds = fc.array(fc.array(riskyEdit, { maxLength: 3 }), { maxLength: 8 });

  const property = fc.property(rounds, (edits) => {
    const scrubber = new Scrubber({ patterns: { email: "jo@example\\.com" } });
    scrubber.secrets.scan({ MY_TOKEN: secret });
    const encoder = new BodyEncoder(scrubber);
    for (const [index, pieces] of versions([prose(0, 300)], edits).entries()) {
      const raw = JSON.stringify({ messages: [pieces.slice(0, 3).join(""), pieces.slice(3).join("")] });
      expect(encoder.encode(index + 1, raw).text).toBe(scrubber.scrub(raw));
    }
  });
  fc.assert(property, SEEDED);
});

describe("what is stored follows the new content", () => {
  const TURNS = 120;
  const NEW_PER_TURN = 1000;
  const system = prose(999, 4000);
  const message = (conversation, turn) => ({
    role: "user",
    content: prose(conversation * 1000 + turn, NEW_PER_TURN),
  });
  const upTo = (conversation, turn, from = 0) =>
    Array.from({ length: turn + 1 - from }, (_, at) => message(conversation, from + at));
  const stamp = (turn) =>
    `${system.slice(0, 100)} ${new Date(turn * 1234567).toISOString()} ${system.slice(100)}`;

  test.each([
    ["appending", (turn) => ({ system, messages: upTo(0, turn) })],
    ["a timestamp that changes", (turn) => ({ system: stamp(turn), messages: upTo(0, turn) })],
    ["a sliding window", (turn) => ({ system, messages: upTo(0, turn, Math.max(0, turn - 20)) })],
    ["four conversations in turn", (turn) => ({ system, messages: upTo(turn % 4, turn >> 2) })],
    [
      "all three at once",
      (turn) => ({ system: stamp(turn), messages: upTo(turn % 4, turn >> 2, Math.max(0, (turn >> 2) - 10)) }),
    ],
    [
      "a window over repetitive text",
      (turn) => ({
        system,
        messages: upTo(0, turn, Math.max(0, turn - 20)).map(
          ({ content }) => content.slice(0, 20) + "x".repeat(980),
        ),
      }),
    ],
  ])("with %s", (_shape, request) => {
    const encoder = new BodyEncoder(new Scrubber());
    let stored = 0;
    for (let turn = 0; turn < TURNS; turn++) {
      stored += JSON.stringify(
        encoder.encode(turn + 1, JSON.stringify({ ...request(turn), tools: [] })).body,
      ).length;
    }
    expect(stored).toBeLessThan(1.25 * TURNS * NEW_PER_TURN + system.length);
  });
});

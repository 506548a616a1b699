import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { BodyEncoder } from "../../src/redaction/body-encoder.ts";
import { storedRequestHeaders } from "../../src/redaction/credentials.ts";
import { isSecretVariable } from "../../src/redaction/names.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { recut, StreamScrubber } from "../../src/redaction/stream-scrubber.ts";
import { decodeValue, encodeValue } from "../../src/tape/values.ts";
import { ROOT } from "../support/project.js";

const SECRET = "two words/and+more";

function scrubber(patterns) {
  const made = new Scrubber({ patterns });
  made.secrets.scan({ APP_SECRET: SECRET, DATABASE_URL: "postgres://app:in-the-database-url@db/main" });
  return made;
}

test("a stream cut anywhere keeps its secrets off the tape, and comes back with the same edges", () => {
  const piece = fc.oneof(
    fc.string({ unit: "grapheme", maxLength: 8 }),
    fc.constantFrom(SECRET, "\n", "}", "<secret:A>", "<blob:"),
  );
  const kind = fc.constantFrom("text", "json", "events");
  const property = fc.property(
    fc.array(piece),
    fc.array(fc.integer({ min: 1, max: 30 })),
    kind,
    (pieces, sizes, streamKind) => {
      let rest = Buffer.from(pieces.join(""));
      const chunks = [...sizes, rest.length].map((size) => {
        const chunk = rest.subarray(0, size);
        rest = rest.subarray(size);
        return chunk;
      });
      const rules = scrubber();
      const stream = new StreamScrubber(rules, streamKind);
      const stored = [...chunks.map((chunk) => stream.push(chunk)), stream.flush() ?? {}];

      expect(stored.map(({ text = "" }) => text).join("")).not.toContain(SECRET);
      const restore = ({ text = "" }) =>
        Buffer.from(rules.secrets.restore(text).replaceAll("<blob:>", "<blob:"));
      expect(recut(stored, restore)).toEqual([...chunks, Buffer.alloc(0)]);
    },
  );
  fc.assert(property, { seed: 2, numRuns: 500 });
});

test("a secret in binary data is overwritten, also across a chunk edge", () => {
  const stream = new StreamScrubber(scrubber(), "text");
  const bytes = Buffer.concat([Buffer.from([255, 0]), Buffer.from(SECRET), Buffer.from([254])]);
  const stored = [stream.push(bytes.subarray(0, 9)), stream.push(bytes.subarray(9)), stream.flush() ?? {}];
  const kept = Buffer.concat(stored.map(({ base64 = "" }) => Buffer.from(base64, "base64")));
  expect(kept.toString("latin1")).toBe(`\xff\0${"*".repeat(SECRET.length)}\xfe`);
});

test("a greedy pattern leaves JSON valid, and signatures alone", () => {
  const body = {
    id: 12345678,
    text: 'a\njo@x.io "b"',
    thinking: "jo@x.io",
    signature: "12345678",
    url: "in-the-database-url",
  };
  const scrubbed = scrubber({ mail: String.raw`\S+@\S+`, digits: String.raw`\d{8}` }).scrub(
    JSON.stringify(body),
  );
  expect(JSON.parse(scrubbed)).toEqual({
    ...body,
    text: 'a\n<redacted:mail> "b"',
    thinking: "<redacted:mail>",
    url: "<secret:DATABASE_URL.password>",
  });
});

test("ordinary source code and documented example keys are not touched", () => {
  const folder = join(ROOT, "src/sdk/agent");
  const sources = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".ts"));
  const lookalikes = [
    "const apiKey = process.env.OPENAI_API_KEY; password = getpass()",
    `task-${"a1".repeat(20)} sk-learn-is-a-library-for-machine-learning-in-python`,
    `AKIAIOSFODNN7${"EXAMPLE"} sk-${"x".repeat(48)}`,
  ];
  for (const text of [...sources.map((name) => readFileSync(join(folder, name), "utf8")), ...lookalikes]) {
    expect(scrubber().scrub(text)).toBe(text);
  }
});

test("secret variables are told by name", () => {
  const secret = ["OPENAI_API_KEY", "github_token", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "SENTRY_DSN"];
  const ordinary = ["PWD", "PATH", "SSH_AUTH_SOCK", "MAX_TOKENS", "KEYBOARD", "TOKEN_URL", "NODE_OPTIONS"];
  expect([...secret, ...ordinary].filter(isSecretVariable)).toEqual(secret);
});

test("OAuth credentials are found in a request's form or JSON, in a result's field, and in a Basic header", () => {
  const made = scrubber();
  const bodies = new BodyEncoder(made);
  const form = String(
    new URLSearchParams({ client_secret: "hush (a) & b/c 1", refresh_token: "1//hush-refresh" }),
  );
  const basic = `Basic ${Buffer.from("app:hush-basic-password").toString("base64")}`;
  storedRequestHeaders([["authorization", basic]], made);
  const stored = [
    bodies.encode(1, form).text,
    bodies.encode(2, JSON.stringify({ access_token: "hush-in-a-request" })).text,
    encodeValue({ accessToken: "hush-in-a-result", auth: "hush-basic-password" }, { mapText: made.scrub }),
  ];
  expect(JSON.stringify(stored)).not.toContain("hush");
  expect(made.secrets.restore(stored[0])).toBe(form);
});

test("a Buffer that is not text loses its credentials, and gets back those that are known", () => {
  const made = scrubber({ customer: "cus_[0-9]+" });
  const binary = (text) => Buffer.from(`\xff${text}\xff`, "latin1");
  const stored = encodeValue(binary(`${SECRET} is for cus_123`), { mapText: made.scrub });
  expect(stored.base64).toContain("<secret:APP_SECRET:");
  expect(decodeValue(stored, { mapText: (text) => made.secrets.restore(text) })).toEqual(
    binary(`${SECRET} is for *******`),
  );
});

import { createHash, createHmac } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { CredentialChecks } from "../../src/engine/credential-checks.ts";
import { sourcesOf, valueInSource } from "../../src/launch/requests/credential-sources.ts";
import { restoreCredentials } from "../../src/launch/requests/stored-request.ts";
import { RandomBytes } from "../../src/redaction/random-bytes.ts";
import { sentAuthorization } from "../../src/redaction/request-credentials.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { Secrets } from "../../src/redaction/secrets.ts";
import { StreamScrubber, withoutEmptyDeltas } from "../../src/redaction/stream-scrubber.ts";
import { urlAlphabet } from "../sdks/node_modules/nanoid/index.js";

const encode = (value, encoding = "base64url") => Buffer.from(JSON.stringify(value)).toString(encoding);
const RANDOM = createHash("sha256").update("seed").digest("base64url");
const JWT = `${encode({ alg: "HS256" })}.${encode({ sub: "ann", exp: 1 })}.${RANDOM}`;

function receive(name, value, { recorded, scrubber = new Scrubber() } = {}) {
  const events = [];
  const checks = new CredentialChecks(
    { scrubber, prepare() {}, write: (event) => events.push(event) },
    recorded,
  );
  const [[, stored]] = checks.credentials.storedHead("/", [[name, value]], []).headers;
  return { scrubber, checks, events, stored };
}

function replay(name, { stored, events }) {
  const scrubber = new Scrubber();
  restoreCredentials(events, scrubber.secrets, "/nowhere");
  const sent = sentAuthorization(scrubber.secrets.restore(stored));
  return { sent, ...receive(name, sent, { recorded: events, scrubber }) };
}

describe.each([
  ["authorization", "Bearer dev-token", "dev-token", /^Bearer \w{9}$/],
  ["authorization", "Bearer tok1", "tok1", /^Bearer \w{4}$/],
  [
    "authorization",
    `Bearer ${JWT}`,
    RANDOM,
    /^Bearer eyJhbGciOiJIUzI1NiJ9\.eyJzdWIiOiJhbm4iLCJleHAiOjF9\.\w{43}$/,
  ],
  [
    "authorization",
    `Basic ${btoa("administrator1:open sesame!")}`,
    "open sesame!",
    /^Basic YWRtaW5pc3RyYXRvcjE6/,
  ],
  ["x-api-key", "ak_test_k3Yid007_9fJx2LmQ8vRt5ZpW", "9fJx2LmQ8vRt5ZpW", /^ak_test_[^\W_]{8}_[^\W_]{16}$/],
  [
    "stripe-signature",
    `t=1700000000,v1=${"3fa9".repeat(16)}`,
    "3fa9".repeat(16),
    /^t=1700000000,v1=[\da-f]{64}$/,
  ],
  ["cookie", "theme=dark; sid=sess-ann", "sess-ann", /^theme=dark; sid=\w{8}$/],
  ["cookie", "chat-model=gpt-4o-mini-2024; x=k3x9a7q2", "k3x9a7q2", /^chat-model=gpt-4o-mini-2024; x=\w{8}$/],
  [
    "cookie",
    `sb-auth-token=base64-${encode({ access_token: JWT })}`,
    RANDOM,
    /^sb-auth-token=base64-eyJ[\w-]+$/,
  ],
  [
    "cookie",
    `session=${encodeURIComponent(encode({ sid: RANDOM }, "base64"))}`,
    RANDOM,
    /^session=eyJ[\w%]+%3D$/,
  ],
])("%s: %s", (name, value, secret, shape) => {
  test("is stored without its secret, here and wherever else the run has it", () => {
    const { stored, events, scrubber } = receive(name, value);
    expect(JSON.stringify([stored, events])).not.toContain(secret);
    expect(scrubber.scrub(secret)).toMatch(/^<secret:.*>$/);
  });

  test("is replayed in its shape, which is stored alike and may not go live", () => {
    const recording = receive(name, value);
    const { sent, stored, scrubber } = replay(name, recording);
    expect(sent).toMatch(shape);
    expect(stored).toBe(recording.stored);
    expect(scrubber.secrets.shapedDummyIn(sent)).toBeDefined();
  });

  test("is unchanged by a later scrub", () => {
    const { stored } = receive(name, value);
    expect(new Scrubber().forStoredText.scrub(stored)).toBe(stored);
  });
});

test("a placeholder that a client sends is not restored", () => {
  const scrubber = Scrubber.of({ OPENAI_API_KEY: RANDOM });
  for (const name of ["cookie", "authorization", "x-note"]) {
    const { stored } = receive(name, "a=<secret:OPENAI_API_KEY>", { scrubber });
    expect(scrubber.secrets.restore(stored)).not.toContain(RANDOM);
  }
});

test("a short credential is removed where it is a whole word, and from a label", () => {
  const { scrubber } = receive("cookie", "sid=abc123");
  expect(scrubber.scrub(String.raw`sess:abc123 id%3Dabc123 \nabc123 xabc123 abc1234`)).toBe(
    String.raw`sess:S id%3DS \nS xabc123 abc1234`.replaceAll("S", "<secret:sid-as-hex6>"),
  );
  expect(scrubber.scrubLabel("abc123")).toMatch(/^<redacted:id:\w+>$/);
});

test.each([
  ['header === "Bearer secret-1"', "secret-1"],
  ['header === "Bearer c2Vj/cmV0LTE+c2VjcmV0LQ=="', "c2Vj/cmV0LTE+c2VjcmV0LQ"],
  ['cookie.includes("theme=dark; sid=abc123")', "abc123"],
  ["/(^|; )sid=abc123(;|$)/.test(cookie)", "abc123"],
  ['header === "Basic " + btoa("admin:hunter2")', "hunter2"],
  ['const users = { tok123: "ann", tok456: "bob" }', "tok456"],
])("a credential in %s is found again after an edit, by a place that does not hold it", (line, value) => {
  const root = mkdtempSync(join(tmpdir(), "retake-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  writeFileSync(join(root, "app.js"), line);
  const [event] = sourcesOf([{ name: "sid-as-lower6", value }], root, {}, new Scrubber());
  expect(JSON.stringify(event)).not.toContain(value);
  writeFileSync(join(root, "app.js"), `const prompt = "Hello";\n${line.replace(value, "other9")}`);
  expect(valueInSource(root, event.value)).toBe("other9");
});

test("a short signing secret is named on the tape, so that a replay sets it", () => {
  expect(new Secrets().scan({ JWT_SECRET: "shhh", SECRET_KEY: "dev", SORT_KEY: "name" })).toEqual([
    "JWT_SECRET",
    "SECRET_KEY",
  ]);
});

test("an id library's pool becomes a secret once one of its ids is a credential", () => {
  const secrets = new Secrets();
  const pool = createHash("shake256", { outputLength: 21 * 128 }).digest();
  const reads = new RandomBytes(secrets);
  reads.store(pool, "getRandomValues via nanoid", { isInTool: false });
  reads.usedInSecret(RANDOM);
  expect(secrets.areIn(pool.toString("base64"))).toBe(false);
  reads.usedInSecret(Array.from(pool.subarray(21, 42), (byte) => urlAlphabet[byte % 64]).join(""));
  expect(secrets.areIn(pool.toString("base64"))).toBe(true);
});

describe("a pseudonym", () => {
  const patterns = {
    email: { pattern: String.raw`[\w.]+@\w+\.com`, pseudonym: true, key: RANDOM },
    name: { pattern: String.raw`(?<=Name: )\w+ \w+`, pseudonym: true, key: RANDOM },
  };
  const runOf = (server) => new Scrubber({ patterns, secrets: new Secrets({ inherited: server?.secrets }) });

  test("is the same in a cookie as elsewhere, in a recording and in its replay", () => {
    const { stored, scrubber } = receive("cookie", "who=annabellelee1%40acme.com", { scrubber: runOf() });
    expect(stored).toBe(`who=${scrubber.redact("annabellelee1%40acme.com")}`);
    expect(stored).toContain("<pseudonym:email:");
    const again = runOf();
    expect(receive("cookie", again.secrets.restore(stored), { scrubber: again }).stored).toBe(stored);
  });

  test("of a server's start-up is known to its requests, and one of a request is not", () => {
    const server = runOf();
    const stored = server.redact("Name: Annabelle Lee");
    expect(`Name: ${runOf(server).redact("Annabelle Lee")}`).toBe(stored);
    runOf(server).redact("Name: Robert Stone");
    expect(runOf(server).redact("Robert Stone")).toBe("Robert Stone");
  });

  test("that a replayed set-up gave out is stored alike by the request, and may not go live", () => {
    const stored = runOf().redact("help@acme.com");
    const server = runOf();
    server.secrets.followTape({ seesEveryRequest: true });
    const [setup, request] = [runOf(server), runOf(server)];
    const standIn = setup.secrets.restore(stored);
    expect(request.redact(standIn)).toBe(stored);
    expect(request.secrets.pseudonyms.standInNameIn(standIn)).toBe("email");
  });
});

describe("a check", () => {
  const recording = receive("authorization", `Bearer ${JWT}`);
  const signed = Buffer.from(JWT.slice(0, JWT.lastIndexOf(".")));
  const served = recording.checks.verify(signed, Buffer.from(RANDOM, "base64url")).served;
  recording.checks.verify(signed, Buffer.from(RANDOM, "base64url")).note(true);
  recording.checks.digest("mac", signed).note(createHmac("sha256", "key").update(signed).digest());

  test("is never served in a recording", () => {
    expect(served).toBeUndefined();
  });

  test("is served where it passed, and for the request's own dummy only", () => {
    const { checks, sent } = replay("authorization", recording);
    const dummy = Buffer.from(sent.split(".")[2], "base64url");
    expect(checks.verify(Buffer.from("other"), Buffer.alloc(32))).toBeUndefined();
    expect(checks.verify(signed, Buffer.alloc(32)).served).toBeUndefined();
    expect([1, 2, 3].map(() => checks.verify(signed, dummy).served)).toEqual([undefined, true, undefined]);
  });

  test("gives a MAC that differed from the signature a dummy that differs too", () => {
    const { checks, sent } = replay("authorization", recording);
    expect(checks.digest("mac", Buffer.from("other")).served).toBeUndefined();
    const mac = checks.digest("mac", signed).served.toString("base64url");
    expect(mac).toHaveLength(43);
    expect(sent).not.toContain(mac);
  });
});

test("a request's run knows its server's secrets, and the server learns none of the request's", () => {
  const env = { SERVICE_TOKEN: "s3rvice-t0ken-value" };
  const server = Scrubber.of(env);
  const scrubber = new Scrubber({ secrets: new Secrets({ inherited: server.secrets }) });
  server.secrets.learn("vault", "f3tched-at-start-up");
  receive("x-api-key", RANDOM, { scrubber });
  env.LATE_TOKEN = "l0aded-by-dotenv";
  expect(scrubber.secrets.scan(env)).toEqual(["SERVICE_TOKEN", "LATE_TOKEN"]);
  expect(scrubber.redact("s3rvice-t0ken-value f3tched-at-start-up l0aded-by-dotenv")).toBe(
    "<secret:SERVICE_TOKEN> <secret:vault> <secret:LATE_TOKEN>",
  );
  expect(server.redact(RANDOM)).toBe(RANDOM);
});

test.each([
  (piece) => `event: text\ndata: ${piece}\n\n`,
  (piece) => `data: ${JSON.stringify(piece)}\n\n`,
  (piece) => `0:${JSON.stringify(piece)}\n`,
  (piece) => `data: ${JSON.stringify({ token: piece })}\n\n`,
])("a value that a response spells out is found, and its empty pieces are no difference (%#)", (frame) => {
  const stream = new StreamScrubber(
    new Scrubber({ patterns: { email: String.raw`\w+@acme\.com` } }),
    "events",
  );
  const { text } = stream.flush(Buffer.from(["To an", "n@ac", "me.com", "!"].map(frame).join("")));
  expect(withoutEmptyDeltas(text)).toBe(["To <redacted:email>", "!"].map(frame).join(""));
});

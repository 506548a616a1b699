import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { LiveScrub } from "../../src/launch/live-scrub.ts";
import { finishTape, startTape } from "../../src/launch/run-tape.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { redactRuns } from "../../src/services/redact.ts";
import { LISTING, readListing } from "../../src/storage/files/listing.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { thisWriter } from "../../src/storage/liveness.ts";
import { Follower } from "../../src/storage/remote/follower.ts";
import { Store } from "../../src/storage/store.ts";
import { hashOf } from "../../src/tape/files.ts";
import { decodeValue } from "../../src/tape/values.ts";
import { tapeEvents, tapeText } from "../support/runs.js";

const ID = "0123456789abcdef";
const TOKEN = "q8Zr2mVx7LpT0aKw3Nc";
const secrets = [{ run: ID, name: "authorization", value: TOKEN, t: 9 }];

function newStore() {
  const dir = mkdtempSync(join(tmpdir(), "retake-test-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return new Store({ dir });
}

/** A store with one run that is being recorded. */
function storeWith(events, writtenBy = thisWriter()) {
  const store = newStore();
  const process = { entry: "function", script: null, node: "v20", timeZone: null, ...writtenBy };
  const writer = startTape(store, { id: ID, createdAt: new Date().toISOString(), process });
  for (const event of events) writer.append({ t: 1, ...event });
  writer.close();
  return store;
}

function finished(events) {
  const store = storeWith(events);
  finishTape(store, ID, { secrets });
  const tape = store.open(ID);
  onTestFinished(() => tape.close());
  return tape;
}

const request = (n, body) => ({
  type: "step.start",
  n,
  kind: "http",
  method: "POST",
  url: "http://a/",
  body,
});

test("a secret is removed from across the edge of a delta's copy", () => {
  const tape = finished([
    request(1, { text: `use ${TOKEN.slice(0, 9)}` }),
    request(2, { base: 1, delta: [[0, 13], `${TOKEN.slice(9)} now`] }),
  ]);
  expect(tape.requestText(2)).toBe("use <secret:authorization> now");
});

test("a secret is removed from an event and a field that no reader knows", () => {
  const tape = finished([{ type: "from.the.future", notes: [{ key: `use ${TOKEN}` }] }]);
  expect(tapeText(tape.label)).toContain('"notes":[{"key":"use <secret:authorization>"}]');
});

test("a blob that holds a secret is put back into its text, without the secret", () => {
  const data = btoa(`${"Ab".repeat(3000)}${TOKEN}`);
  const events = [];
  const text = new Scrubber({ onBlob: (hash) => events.push({ type: "blob", hash, data }) }).scrub(data);
  const tape = finished([...events, request(1, { text })]);
  expect(tape.requestText(1)).toBe(`${btoa("Ab".repeat(3000))}<secret:authorization:base64>`);
  expect(tapeText(tape.label)).not.toContain("blob");
});

test("a secret is removed from a socket's messages that spell it out", () => {
  const message = (delta) => ({
    type: "step.receive",
    n: 1,
    value: JSON.stringify({ type: "text.delta", delta }),
  });
  const tape = finished([TOKEN.slice(0, 9), TOKEN.slice(9), " now"].map(message));
  const deltas = [...tape.events()].map(({ value }) => JSON.parse(value).delta);
  expect(deltas.join("")).toBe("<secret:authorization> now");
});

test("a copy that was shipped while the run was live is replaced by the scrubbed tape", async () => {
  const [store, copy] = [storeWith([{ type: "stdout", text: `${TOKEN}\n` }]), newStore()];
  const follower = new Follower(store, new FolderRunStore(copy), 0);
  follower.follow(ID);
  await follower.push(() => {});
  expect(tapeText(copy.tapePath(ID))).toContain(TOKEN);

  finishTape(store, ID, { secrets });
  await follower.push(() => {});
  expect(tapeText(copy.tapePath(ID))).toBe(tapeText(store.tapePath(ID)));
  expect(tapeText(copy.tapePath(ID))).not.toContain(TOKEN);
});

test("a shipped copy loses a secret while its run is still being recorded, and then goes on growing", async () => {
  const [store, copy] = [newStore(), newStore()];
  const process = { entry: "function", script: null, node: "v20", timeZone: null, ...thisWriter() };
  const writer = startTape(store, { id: ID, createdAt: new Date().toISOString(), process });
  onTestFinished(() => writer.close());
  const live = new LiveScrub(store);
  live.start(ID, writer);
  const follower = new Follower(store, new FolderRunStore(copy), 0);
  follower.follow(ID);
  function print(text) {
    live.noteText(text);
    writer.append({ type: "stdout", t: 1, text });
    return follower.push(() => {});
  }

  await print(`${TOKEN}\n`);
  live.noteSecret({ name: "cookie", value: "never-on-this-tape-1" });
  expect(live.isDue && !live.scrub()).toBe(true);
  live.noteSecret({ name: "cookie", value: "never-on-this-tape-2" });
  expect(live.isDue).toBe(false);
  live.noteSecret(secrets[0]);
  expect(live.isDue && live.scrub()).toBe(true);
  await print("more\n");
  await print("and more\n");
  const [, ...events] = tapeEvents(copy.tapePath(ID));
  expect(events.map(({ text }) => text).join("")).toBe("<secret:authorization>\nmore\nand more\n");
});

const [FILE, SCRUBBED_FILE] = [TOKEN, "<secret:authorization>"].map((text) => Buffer.from(`${text}\n`));
const version = (content) => ({ type: "file", mode: 0o644, hash: hashOf(content) });
const added = { type: "files", changes: [{ path: "cache", change: "added", after: version(FILE) }] };

test("a content on the tape loses the hash of its secret", () => {
  const tape = finished([{ type: "file.content", hash: hashOf(FILE), text: String(FILE) }, added]);
  expect(tapeText(tape.label).match(/[\da-f]{64}/g)).toEqual(Array(2).fill(hashOf(SCRUBBED_FILE)));
});

test("a secret that only a kept file holds is removed, and the tape follows its new hash", () => {
  const store = storeWith([added]);
  const kept = store.keptFiles(ID);
  kept.add(hashOf(FILE), FILE);
  finishTape(store, ID, { secrets });
  expect(kept.names().map((name) => [name, kept.get(name)])).toEqual([
    [hashOf(SCRUBBED_FILE), SCRUBBED_FILE],
  ]);
  expect(tapeText(store.tapePath(ID))).toContain(hashOf(SCRUBBED_FILE));
});

test("a kept folder's listing loses a secret's path and hash", () => {
  const store = storeWith([]);
  const kept = store.keptFolder(ID);
  kept.add(hashOf(FILE), FILE);
  kept.set(LISTING, Buffer.from(JSON.stringify({ files: [[TOKEN, version(FILE)]], absent: [] })));
  finishTape(store, ID, { secrets });
  expect(readListing(kept).files).toEqual([["<secret:authorization>", version(SCRUBBED_FILE)]]);
});

test("a content that was joined to one with a secret follows its new hash", () => {
  const joined = { type: "file.content", hash: "a".repeat(64), joins: [hashOf(FILE), "b".repeat(64)] };
  const tape = finished([{ type: "file.content", hash: hashOf(FILE), text: String(FILE) }, joined]);
  expect([...tape.events()].at(-1).joins).toEqual([hashOf(SCRUBBED_FILE), "b".repeat(64)]);
});

test("a kept file that holds a secret in UTF-16 is given up", () => {
  const store = storeWith([]);
  const content = Buffer.from(`\ufeff${TOKEN}`, "utf16le");
  store.keptFiles(ID).add(hashOf(content), content);
  finishTape(store, ID, { secrets });
  expect(store.keptFiles(ID).names()).toEqual([]);
});

test.each([
  ["a short", 0],
  ["a long", 6000],
])("redact looks inside %s Buffer that a step returned", (_size, padding) => {
  const binary = (text) => Buffer.from(`\xff${"Ab".repeat(padding)}\xff${text}\xff`, "latin1");
  const events = [];
  const data = binary("the customer is Jo Smith, and PGPASSWORD=abc12").toString("base64");
  const base64 = new Scrubber({ onBlob: (hash) => events.push({ type: "blob", hash, data }) }).scrub(data);
  const end = {
    type: "step.end",
    n: 1,
    outcome: "ok",
    result: { $retake: "bytes", class: "Buffer", base64 },
  };
  const store = storeWith([...events, end]);
  finishTape(store, ID);

  const statuses = [1, 2].map(() => redactRuns(store, { runs: "all", patterns: ["Jo Smith"] })[0].status);
  expect(statuses).toEqual(["redacted", "unchanged"]);
  const tape = store.open(ID);
  onTestFinished(() => tape.close());
  expect(decodeValue(tape.lastEvent().result, { mapText: tape.expand })).toEqual(
    binary("the customer is ********, and PGPASSWORD=*****"),
  );
  expect(tapeText(tape.label)).not.toContain(data);
});

test("redact leaves a run that another host may still be recording", () => {
  const store = storeWith([{ type: "stdout", text: "Jo Smith" }], { host: "elsewhere", pid: 1 });
  expect(redactRuns(store, { runs: "all", patterns: ["Jo Smith"] })).toMatchObject([{ status: "skipped" }]);
});

const inBinary = (encoding) => Buffer.concat([Buffer.of(255), Buffer.from(TOKEN, encoding)]);
const inBlob = btoa(`${"Ab".repeat(3000)}${TOKEN}`);
const spelled = TOKEN.match(/.{1,3}/g).map((delta) => JSON.stringify({ delta }));

test.each([
  ["a binary body", [request(1, { base64: inBinary("utf16le").toString("base64") })]],
  ["a blob", [{ type: "blob", hash: "ab", data: inBlob }]],
  ["a socket's deltas", spelled.map((value) => ({ type: "step.receive", n: 1, value }))],
  ["a kept file", [], inBinary("utf8")],
])("a live run that found nothing of one secret still looks for the next in %s", (_where, events, file) => {
  const store = storeWith(events);
  if (file) store.keptFiles(ID).add(hashOf(file), file);
  const live = new LiveScrub(store);
  live.start(ID, {});
  live.noteSecret({ name: "cookie", value: "never-on-this-tape-1" });
  expect(live.scrub()).toBe(false);
  live.noteSecret(secrets[0]);
  expect(live.takePending()).toHaveLength(1);
});

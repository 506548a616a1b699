import { crc32, deflateSync } from "node:zlib";
import { Store } from "../../src/storage/store.ts";
import { createHeader, TapeWriter } from "../../src/tape/writer.ts";

/** Puts a finished run in a store. `events` may be a generator, so that a long run is never held whole. */
export function storeRun(dir, header, events) {
  const store = new Store({ dir });
  const whole = createHeader({ createdAt: new Date().toISOString(), ...header });
  const path = store.scratchPath();
  const writer = TapeWriter.create(path, whole, { batched: true });
  let t = 0;
  for (const event of events) {
    t = event.t ?? t;
    writer.append({ t, ...event });
  }
  writer.append({ type: "run.end", t, status: "completed" });
  writer.close();
  store.adopt(path, whole);
  return store;
}

export const textMessage = (role, text) => ({ role, parts: [{ type: "text", text }] });

export function* modelStep(
  n,
  { messages, reply, model = "gpt-4o-mini", tools = [], at = n * 100, ...start },
) {
  const body = { text: JSON.stringify({ model, messages, tools, settings: {} }) };
  const parts = typeof reply === "string" ? [{ type: "text", text: reply }] : reply;
  const usage = {
    inputTokens: 100 + n,
    outputTokens: 10,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
  };
  yield { type: "step.start", t: at, n, kind: "model", body, ...start };
  yield {
    type: "step.end",
    t: at + 80,
    n,
    outcome: "ok",
    reply: { id: null, model, parts, finishReason: "stop", usage },
  };
}

/** `inside` are the events of whatever happens while the tool runs. */
export function* toolStep(n, { name, args = {}, result = "ok", error, inside = [], at = n * 100, ...start }) {
  yield { type: "step.start", t: at, n, kind: "tool", name, args, ...start };
  let t = at;
  for (const event of inside) {
    t = event.t ?? t;
    yield event;
  }
  yield {
    type: "step.end",
    t: t + 15,
    n,
    ...(error ? { outcome: "error", error } : { outcome: "ok", result }),
  };
}

/** A valid, uncompressed PNG of about `3 * side * side` bytes. Each seed gives another. */
export function png(side, seed) {
  const chunk = (type, data) => {
    const bytes = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
    bytes.writeUInt32BE(data.length);
    bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), bytes.length - 4);
    return bytes;
  };
  const header = Buffer.from([0, 0, side >> 8, side, 0, 0, side >> 8, side, 8, 2, 0, 0, 0]);
  const row = Buffer.from(Array.from({ length: side * 3 + 1 }, (_, index) => index && (index * seed) % 251));
  const pixels = deflateSync(Buffer.concat(Array(side).fill(row)), { level: 0 });
  const signature = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
  return Buffer.concat([
    signature,
    chunk("IHDR", header),
    chunk("IDAT", pixels),
    chunk("IEND", Buffer.alloc(0)),
  ]);
}

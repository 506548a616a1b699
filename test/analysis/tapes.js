import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { newRunId } from "../../src/base/ids.ts";
import { frameReply, protocolOf } from "../../src/providers/index.ts";
import { BodyEncoder } from "../../src/redaction/body-encoder.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { Store } from "../../src/storage/store.ts";
import { createHeader, TapeWriter } from "../../src/tape/writer.ts";

export const CHAT = "http://127.0.0.1/v1/chat/completions";

export function temporaryStore() {
  const dir = mkdtempSync(join(tmpdir(), "retake-inspect-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return new Store({ dir });
}

/** Writes a run event by event, for shapes that a real program would need careful timing to produce. */
export function writeRun(store, write, header = {}) {
  const whole = createHeader({ id: newRunId(), createdAt: new Date().toISOString(), ...header });
  const path = store.scratchPath();
  const writer = TapeWriter.create(path, whole, { batched: true });
  const blobs = new Set();
  let [n, t] = [0, 0];
  const event = (fields) => writer.append({ t: ++t, ...fields });
  const onBlob = (hash, data) => blobs.size < blobs.add(hash).size && event({ type: "blob", hash, data });
  const encoder = new BodyEncoder(new Scrubber({ onBlob }));

  const run = {
    event,
    start(fields) {
      event({ type: "step.start", n: ++n, ...fields });
      return n;
    },
    end: (step, fields) => event({ type: "step.end", n: step, outcome: "ok", ...fields }),
    tool(name, args, result, fields) {
      run.end(run.start({ kind: "tool", name, args, ...fields }), { result });
    },
    /** `chunks` picks which of the reply's chunks arrive. An `outcome` of null leaves the step open. */
    model(body, reply, { url = CHAT, outcome = "ok", chunks = (all) => all, ...fields } = {}) {
      const stored = encoder.encode(n + 1, JSON.stringify(body)).body;
      const step = run.start({ kind: "http", method: "POST", url, body: stored, ...fields });
      const framed = frameReply(protocolOf("POST", url, body), { url, body }, reply);
      event({ type: "step.response", n: step, status: 200, headers: framed.headers });
      const texts = chunks(framed.chunks.map((chunk) => Buffer.from(chunk).toString()));
      for (const text of texts) event({ type: "step.receive", n: step, text });
      if (outcome) run.end(step, { outcome });
      return texts.join("");
    },
    /** An exchange whose response is given as it is: a JSON document, or bytes. */
    http(method, url, body, response, headers = []) {
      const stored = body && encoder.encode(n + 1, JSON.stringify(body)).body;
      const step = run.start({ kind: "http", method, url, body: stored });
      event({ type: "step.response", n: step, status: 200, headers });
      const isBytes = response instanceof Uint8Array;
      const content = isBytes
        ? { base64: Buffer.from(response).toString("base64") }
        : { text: JSON.stringify(response) };
      event({ type: "step.receive", n: step, ...content });
      run.end(step);
    },
    /** A conversation that resends its history, as an agent loop does. */
    chat(messages, { tools = ["search"], parent } = {}) {
      const definitions = tools.map((name) => ({ type: "function", function: { name } }));
      return {
        messages,
        say: (content) => messages.push({ role: "user", content }),
        ask(reply, options) {
          const toolCalls = reply.toolCalls?.map((call) => ({ id: `call_${newRunId()}`, ...call }));
          const body = { model: "gpt-4o", messages, tools: definitions };
          run.model(body, { ...reply, toolCalls }, { parent, ...options });
          const called = toolCalls?.map(({ id, name, args }) => ({
            id,
            type: "function",
            function: { name, arguments: JSON.stringify(args) },
          }));
          messages.push({ role: "assistant", content: reply.text ?? null, tool_calls: called });
          return toolCalls;
        },
        answer: ({ id }, content) => messages.push({ role: "tool", tool_call_id: id, content }),
        turn(args, result, told = result) {
          const [call] = this.ask({ toolCalls: [{ name: tools[0], args }] });
          run.tool(call.name, args, result, { callId: call.id, parent });
          this.answer(call, told);
        },
      };
    },
  };
  if (write(run) !== "killed") event({ type: "run.end", status: "completed", exitCode: 0 });
  writer.close();
  store.adopt(path, whole);
  return whole.id;
}

export function openTape(store, id) {
  const tape = store.open(id);
  onTestFinished(() => tape.close());
  return tape;
}

export function tapeOf(write, header) {
  const store = temporaryStore();
  return openTape(store, writeRun(store, write, header));
}

export const opening = (system = "You help.") => [
  { role: "system", content: system },
  { role: "user", content: "Find it." },
];

import { once } from "node:events";
import { createServer } from "node:http";

/** How many calls an agent makes before the next one has its turn. */
const CALLS_PER_TURN = 10;
/** The characters in one streamed delta: a few tokens. */
const DELTA_LENGTH = 16;

/**
 * A loopback model with no delay that plays `workload` to each agent, and an OTLP sink that counts bytes.
 * The named `agents` take turns of a few calls, so that whatever else the machine does slows all of them alike.
 */
export async function serveModel(workload, { agents = [], streamed = false } = {}) {
  const replies = workload.turns.map(streamed ? streamedReply : wholeReply);
  const calls = new Map();
  const held = new Map();
  const queue = [...agents];
  const model = { otlpBytes: 0, hasLeft, close };
  let isWaitingForAll = true;

  function answer(name, response) {
    const call = calls.get(name) ?? 0;
    const chunks = replies[call % replies.length];
    calls.set(name, call + 1);
    response.writeHead(200, { "content-type": streamed ? "text/event-stream" : "application/json" });
    for (const chunk of chunks.slice(0, -1)) response.write(chunk);
    response.end(chunks.at(-1));
  }

  function startTurn() {
    isWaitingForAll &&= held.size < queue.length;
    const [name] = queue;
    if (isWaitingForAll || !held.has(name)) return;
    answer(name, held.get(name));
    held.delete(name);
  }

  function ask(name, response) {
    const call = calls.get(name) ?? 0;
    if (!agents.includes(name) || call % CALLS_PER_TURN !== 0) return answer(name, response);
    held.set(name, response);
    if (call > 0) queue.push(queue.shift());
    startTurn();
  }

  function hasLeft(name) {
    queue.splice(queue.indexOf(name), 1);
    startTurn();
  }

  function close() {
    server.closeAllConnections();
    server.close();
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const isOtlp = request.url === "/v1/traces";
    request.on("data", (chunk) => {
      if (isOtlp) model.otlpBytes += chunk.length;
    });
    request.on("end", () => (isOtlp ? response.end() : ask(request.headers["x-agent"], response)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}` });
}

const USAGE = { prompt_tokens: 1000, completion_tokens: 60, total_tokens: 1060 };

function envelope(object, index, fields) {
  return JSON.stringify({ id: `chatcmpl-${index}`, object, created: 1760000000, model: "gpt-4o", ...fields });
}

function toolCall(index, args) {
  return { id: `call_${index}`, type: "function", function: { name: "run", arguments: args } };
}

function wholeReply({ text, args }, index) {
  const message = { role: "assistant", content: text, tool_calls: [toolCall(index, JSON.stringify(args))] };
  const choices = [{ index: 0, message, finish_reason: "tool_calls" }];
  return [envelope("chat.completion", index, { choices, usage: USAGE })];
}

function streamedReply({ text, args }, index) {
  const pieces = (whole) => whole.match(new RegExp(`.{1,${DELTA_LENGTH}}`, "gsu")) ?? [];
  const deltas = [
    ...pieces(text ?? "").map((content) => ({ content })),
    { tool_calls: [{ index: 0, ...toolCall(index, "") }] },
    ...pieces(JSON.stringify(args)).map((piece) => ({
      tool_calls: [{ index: 0, function: { arguments: piece } }],
    })),
  ];
  const events = [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: "tool_calls" }], usage: USAGE },
  ];
  const lines = events.map((event) => envelope("chat.completion.chunk", index, event));
  return [...lines, "[DONE]"].map((line) => `data: ${line}\n\n`);
}

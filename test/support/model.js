import { setTimeout as sleep } from "node:timers/promises";
import { decodeReply, decodeRequest, frameError, frameReply, protocolOf } from "../../src/providers/index.ts";
import { ProviderHistory } from "./provider-history.js";
import { serve } from "./server.js";

const CHARACTERS_PER_TOKEN = 4;

/**
 * A scripted model on loopback that lasts for one test. It speaks every protocol, streams when asked to, and
 * holds history as providers do (threads, `previous_response_id`, conversations, item references).
 *
 * `script({ messages, tools, model, turn, protocol, raw }, index)` sees the whole conversation in the form of
 * src/tape/messages.ts. `turn` counts the assistant messages so far and `raw` is the request's JSON body.
 * It returns, or resolves to, one of:
 *
 *   "text"
 *   { text, reasoning, toolCalls: [{ id?, name, args }], usage, delayMs, chunkDelayMs }
 *   { status, headers, message }      an error response
 *
 * `env` points the OpenAI, Anthropic and Google SDKs at it. `requests` lists what arrived, as for `serve`,
 * each with the fields that the script was given.
 */
export async function serveModel(script) {
  const history = new ProviderHistory();
  let calls = 0;

  async function answer(request, protocol) {
    const decoded = decodeRequest(protocol, request.url, request.json);
    const entry = history.begin(decoded);
    const { messages, tools, partial } = entry.context();
    if (partial) return { response: unknownHistory(protocol) };

    const turn = messages.filter(({ role }) => role === "assistant").length;
    const seen = { messages, tools, model: decoded.model, turn, protocol, raw: request.json };
    Object.assign(request, seen);
    const scripted = await script(seen, calls++);
    const reply = typeof scripted === "string" ? { text: scripted } : scripted;
    if (reply.delayMs) await sleep(reply.delayMs);
    if (reply.status >= 400) {
      const response = frameError(protocol, reply.status, reply.message ?? "Scripted failure");
      return { ...reply, response };
    }

    const usage = reply.usage ?? {
      inputTokens: tokensIn([messages, tools]),
      outputTokens: tokensIn([reply.text, reply.reasoning, reply.toolCalls?.map(({ args }) => args)]),
    };
    const response = frameReply(protocol, { url: request.url, body: request.json }, { ...reply, usage });
    if (decoded.link) entry.end(decodeReply(protocol, { status: 200, body: Buffer.concat(response.chunks) }));
    return { ...reply, response };
  }

  const server = await serve(async (request, outgoing) => {
    const protocol = protocolOf(request.method, request.url, request.json);
    if (!protocol) return outgoing.writeHead(404).end(`Not a model call: ${request.method} ${request.url}`);
    // A script that throws fails the call with a status that no SDK retries.
    const { response, headers, chunkDelayMs } = await answer(request, protocol).catch((error) => ({
      response: frameError(protocol, 400, `The script threw: ${error.stack}`),
    }));
    outgoing.writeHead(response.status, { ...Object.fromEntries(response.headers), ...headers });
    for (const chunk of response.chunks) {
      outgoing.write(chunk);
      if (chunkDelayMs) await sleep(chunkDelayMs);
    }
    return outgoing.end();
  });

  const env = {
    OPENAI_BASE_URL: `${server.url}/v1`,
    OPENAI_API_KEY: "sk-scripted-openai-key",
    ANTHROPIC_BASE_URL: server.url,
    ANTHROPIC_API_KEY: "sk-ant-scripted-anthropic-key",
    GOOGLE_GEMINI_BASE_URL: server.url,
    GEMINI_API_KEY: "scripted-gemini-api-key",
  };
  return { ...server, env };
}

function tokensIn(values) {
  // Call ids are random, but of one length, so the count is the same from run to run.
  return Math.ceil(JSON.stringify(values).length / CHARACTERS_PER_TOKEN);
}

function unknownHistory(protocol) {
  const response = frameError(protocol, 404, "No history is held under that id");
  if (protocol !== "anthropic-messages") return response;
  const body = JSON.parse(Buffer.concat(response.chunks).toString());
  body.error.details = { error_code: "thread_not_found" };
  return { ...response, chunks: [JSON.stringify(body)] };
}

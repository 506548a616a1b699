import { isRecord, type Json } from "../../base/json.ts";
import { callKey, toolMentionsIn } from "../../providers/tool-shapes.ts";
import { matchedPart, storedRequestHeaders, storedUrl } from "../../redaction/credentials.ts";
import type { CallStart } from "../../tape/events.ts";
import type { NamedCall } from "../boundary.ts";
import { addressKey, otherProvider } from "./http.ts";
import { namedCall } from "./named-call.ts";
import type { StepKind } from "./step-kind.ts";

/** OpenAI's Responses and Realtime sockets, and Gemini's Live API. */
const MODEL_SOCKET = /\/(responses|realtime)\/?(\?|$)|BidiGenerateContent/;
/** Browsers cannot set headers, so some APIs take a key as a subprotocol. */
const KEY_IN_PROTOCOL = /^(.*?(?:key|token|bearer|auth)[\w-]*\.)(.+)$/i;
/** Others take a name as one subprotocol, and the key as the next. */
const NAME_OF_KEY = /^([\w-]*[_-]|api|access)?(key|token|bearer|jwt|auth|authorization)$/i;

const base = namedCall({ isSafeToRetry: true });

/** One connection. Its name is its URL, and its arguments are `{ protocols }`. */
export const websocket: StepKind<NamedCall, CallStart> = {
  ...base,
  isConnection: true,
  reconnects: true,

  store(call, encoders) {
    const { scrubber } = encoders;
    storedRequestHeaders(call.headers ?? [], scrubber);
    const { protocols } = call.args as { protocols: string[] };
    const withoutKeys = protocols.map((protocol, index) => {
      const isKey = NAME_OF_KEY.test(protocols[index - 1] ?? "");
      const [, prefix = protocol, key] = isKey ? ["", "", protocol] : (KEY_IN_PROTOCOL.exec(protocol) ?? []);
      if (key) scrubber.secrets.learn("sec-websocket-protocol", key, { isSent: true });
      return prefix;
    });
    const { start } = base.store({ ...call, name: "", args: { protocols: withoutKeys } }, encoders);
    return { start: { ...start, name: storedUrl(call.name, scrubber) } };
  },

  describe: ({ name }) => `WebSocket ${matchedPart(name)}`,
  key: ({ name }) => `WebSocket ${addressKey(name)}`,
  conflict: (recorded, actual) => otherProvider(recorded.name, actual.name),

  inject: (_call, answer) => [
    { type: "end", outcome: "error", value: new Error("fail" in answer ? answer.fail : "Not connected") },
  ],
  outgoingTexts: ({ name, headers = [] }) => [name, ...headers.flat()],

  callsModel: ({ name }) => isModelSocket(name),
  toolRequests({ messages }) {
    // A server echoes the calls that the program gives it as history.
    const sent = new Set<string>();
    return messages.flatMap((event) => {
      const { asked, answered } = toolMentionsIn(Buffer.from(messageText(event.value)));
      if (event.type === "step.receive")
        return { event, asked: asked.filter((call) => !sent.has(callKey(call))), answered };
      for (const call of asked) sent.add(callKey(call));
      return [];
    });
  },
};

export function isModelSocket(url: string): boolean {
  return MODEL_SOCKET.test(url);
}

/** Some servers send JSON in binary messages, which a tape stores as `{ text }` if they are UTF-8. */
function messageText(stored: Json | undefined): string {
  const text = isRecord(stored) ? stored.text : stored;
  return typeof text === "string" ? text : "";
}

import { isRecord, tryParseJson } from "../base/json.ts";
import { parseRawObject, rawChildren, rawObjectText } from "../base/json-text.ts";
import { fieldsOf, listOf, recordsOf, stringOf } from "./fields.ts";
import { decodeReply } from "./index.ts";
import { isStepList } from "./protocols/gemini-interactions.ts";
import { readResponseBody } from "./response-body.ts";
import type { Fields, Protocol } from "./types.ts";
import { ITEM_REFERENCE } from "./types.ts";

/** By protocol, the field in which a request names the reply that it continues. */
const LINK_FIELDS: Partial<Record<Protocol, string>> = {
  "openai-responses": "previous_response_id",
  "gemini-interactions": "previous_interaction_id",
};

/**
 * A reply that a fork injects has ids that the provider has never seen, and OpenAI Responses and Gemini
 * Interactions let later requests refer to a reply by id alone. This class replaces such references with the reply's content. Anthropic's SDK does
 * not need this: it resends the whole conversation when a thread is not found.
 */
export class InjectedReplies {
  /** By response id: what its request continued from, and the items of its request and reply. */
  readonly #responses = new Map<string, { after: unknown; items: string[] }>();
  readonly #items = new Map<string, string>();

  /** Registers an injected reply, with the body of the request that it answered. */
  add(protocol: Protocol, requestBody: string, responseBody: Uint8Array): void {
    const link = LINK_FIELDS[protocol];
    if (link === undefined) return;
    const request = this.inline(protocol, requestBody);
    const after = fieldsOf(tryParseJson(request))[link];
    const response =
      protocol === "gemini-interactions" ? interactionIn(responseBody) : responseIn(responseBody);
    const items = isRecord(tryParseJson(request))
      ? inputItems(protocol, parseRawObject(request).get("input"))
      : [];
    items.push(...recordsOf(response.steps).map((step) => JSON.stringify(step)));
    for (const { id, ...item } of recordsOf(response.output)) {
      // Reasoning cannot be sent without an id that the provider knows.
      const text = item.type === "reasoning" ? "" : JSON.stringify(withoutOutputFields(item));
      this.#items.set(stringOf(id), text);
      items.push(text);
    }
    if (typeof response.id === "string") this.#responses.set(response.id, { after, items });
  }

  /** The body to send live. It is unchanged unless it refers to an injected reply. */
  inline(protocol: Protocol, body: string): string {
    const ids = [...this.#responses.keys(), ...this.#items.keys()];
    const link = LINK_FIELDS[protocol];
    if (link === undefined || !ids.some((id) => body.includes(id))) return body;
    const parsed = tryParseJson(body);
    if (!isRecord(parsed)) return body;

    const members = parseRawObject(body);
    let items = inputItems(protocol, members.get("input")).map((text) => this.#resolved(text));
    const continued = this.#responses.get(stringOf(parsed[link]));
    if (continued) {
      items = continued.items.concat(items);
      if (continued.after) members.set(link, JSON.stringify(continued.after));
      else members.delete(link);
    }
    members.set("input", `[${items.filter((text) => text !== "").join(",")}]`);
    return rawObjectText(members);
  }

  #resolved(text: string): string {
    const { id, ...item } = fieldsOf(tryParseJson(text));
    const known = this.#items.get(stringOf(id));
    if (known === undefined) return text;
    const isReference = item.type === ITEM_REFERENCE || Object.keys(item).length === 0;
    return isReference || known === "" ? known : JSON.stringify(withoutOutputFields(item));
  }
}

function responseIn(bytes: Uint8Array): Fields {
  const body = readResponseBody(bytes);
  if (body.kind === "unreadable") return {};
  return body.kind === "document" ? body.document : fieldsOf(body.events.at(-1)?.response);
}

/** Thoughts are left out, since they cannot be sent without a signature that the provider made. */
function interactionIn(body: Uint8Array): Fields {
  const { id, parts } = decodeReply("gemini-interactions", { status: 200, body });
  const steps = parts.flatMap((part): Fields[] => {
    if (part.type === "text") return [{ type: "model_output", content: [part] }];
    return part.type === "tool_call"
      ? [{ type: "function_call", id: part.id, name: part.name, arguments: part.args }]
      : [];
  });
  return { id, steps };
}

function inputItems(protocol: Protocol, input = "[]"): string[] {
  if (protocol === "gemini-interactions" && !isStepList(tryParseJson(input))) {
    const block = input.startsWith('"') ? `{"type":"text","text":${input}}` : input;
    return [`{"type":"user_input","content":${input.startsWith("[") ? input : `[${block}]`}}`];
  }
  if (input.startsWith('"')) return [`{"role":"user","content":${input}}`];
  return input.startsWith("[") ? rawChildren(input) : [];
}

/** Rewrites an output item as an input item, which the provider requires once the id is removed. */
function withoutOutputFields({ status, ...item }: Fields): Fields {
  if (item.role !== "assistant" || !Array.isArray(item.content)) return item;
  return {
    role: "assistant",
    content: listOf(item.content)
      .map((part) => stringOf(fieldsOf(part).text))
      .join(""),
  };
}

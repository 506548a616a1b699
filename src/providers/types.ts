import type { Json } from "../base/json.ts";
import type { RawObject } from "../base/json-text.ts";
import type { HeaderList } from "../tape/events.ts";
import type { ModelReply, ModelRequest, Part, TokenCounts, ToolCall } from "../tape/messages.ts";

export type Protocol =
  | "openai-chat"
  | "openai-responses"
  | "openai-embeddings"
  | "anthropic-messages"
  | "gemini"
  | "gemini-interactions"
  | "bedrock-converse"
  | "cohere-chat"
  | "cohere-chat-v1"
  | "text-completions"
  | "ollama-chat"
  | "ai-gateway";

export interface WireRequest extends ModelRequest {
  /** Set where the provider may hold part of this conversation. `analysis/history` rebuilds the whole. */
  link?: HistoryLink;
}

/** The label of a part that refers to an output item of an earlier reply. Its value is the item's id. */
export const ITEM_REFERENCE = "item_reference";

export interface HistoryLink {
  /** The id of the reply that this request continues from. */
  after?: string;
  /** The id of a stored conversation that this request adds to. */
  conversation?: string;
  /** How many leading messages are instructions, which are not part of the history that the provider holds. */
  instructions: number;
  /** Instructions and tools that this request leaves out carry over from the one it continues. */
  inherits?: true;
}

export interface WireReply extends ModelReply {
  /** The whole JSON document, or the event that ends the stream, arrived. */
  complete: boolean;
  streamed: boolean;
  /** The provider is still working on it, and a later request fetches the rest by `id`. */
  isPending?: true;
  /** The rest of the choices, where the request asked for several. */
  otherChoices?: Pick<ModelReply, "parts" | "finishReason">[];
  /** The reply's parts by item id, where later requests can refer to them. */
  items?: Map<string, Part[]>;
}

/** A reply that is supplied in place of the model's. */
export interface ScriptedReply {
  text?: string;
  reasoning?: string;
  toolCalls?: { id?: string; name: string; args?: Json }[];
  usage?: Partial<TokenCounts>;
}

/** A `ScriptedReply` with defaults filled in. `id` is unique, and each protocol adds its own prefix. */
export interface Answer {
  id: string;
  model: string;
  createdSeconds: number;
  text: string;
  reasoning: string;
  toolCalls: ToolCall[];
  usage: TokenCounts;
}

export interface FramedResponse {
  status: number;
  headers: HeaderList;
  chunks: Uint8Array[];
}

export type Fields = Record<string, unknown>;

export interface Call {
  url: string;
  /** The URL's path, without query or trailing slash. */
  path: string;
  body: Fields;
}

/** Everything that Retake knows about one protocol. */
export interface Codec {
  path: RegExp;
  /** False for a request to another service that uses the same path. */
  accepts(call: Call): boolean;
  /** Matches the model's name in the path, for requests that have it there. */
  modelInPath?: RegExp;
  /** The header that names the model, for requests that have it there. */
  modelHeader?: string;
  /** The field of a response that lists its choices, of which the readers take the one with index 0. */
  choices?: string;
  readRequest(body: Fields): Omit<WireRequest, "model">;
  /** Fills `reply` from a whole document. */
  readDocument(document: Fields, reply: WireReply): void;
  /** Fills `reply` from the events that arrived, and sets `complete` if they include the last. */
  readStream(events: Fields[], reply: WireReply): void;
  frame(answer: Answer, call: Call): FramedResponse;
  errorBody(status: number, message: string): Fields;
  setSystem?(body: RawObject, text: string): void;
}

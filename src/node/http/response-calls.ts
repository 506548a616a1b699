import { createParser } from "eventsource-parser";
import { isRecord, tryParseJson } from "../../base/json.ts";
import { listIn } from "../../base/lists.ts";
import type { Delivery, Engine, StepHandle } from "../../engine/boundary.ts";
import type { HeaderList } from "../../tape/events.ts";
import type { Message } from "./websocket-frames.ts";

interface Socket {
  toServer(message: string): void;
  toProgram(message: string): void;
}

const RESPONSES_URL = /\/responses\/?(\?|$)/;
/** Events about steering and content buffers belong to the connection, and not to one response. */
const RESPONSE_EVENT = /^(error$|response\.(?!steer\.|content_part_buffer\.))/;
const LAST_EVENT = /^(error|response\.(completed|failed|incomplete))$/;
const STREAM_HEAD: Delivery = {
  type: "response",
  status: 200,
  statusText: "",
  headers: [["content-type", "text/event-stream"]],
};

/**
 * On OpenAI's Responses socket, makes each `response.create` a step of its own, in the form that the same call
 * has over HTTP. It is then decoded, priced, matched and forked like any other model call.
 */
export class ResponseCalls {
  readonly #url: string;
  readonly #headers: HeaderList;
  readonly #socket: Socket;
  /** By `stream_id`, the live calls in order. The server answers those of one lane one after another. */
  readonly #lanes = new Map<unknown, { step: StepHandle; hasResponse: boolean }[]>();
  readonly #open = new Set<StepHandle>();

  private constructor(url: string, headers: HeaderList, socket: Socket) {
    this.#url = url;
    this.#headers = headers;
    this.#socket = socket;
  }

  /** `undefined` for any other socket. */
  static at(url: string, headers: HeaderList, socket: Socket): ResponseCalls | undefined {
    return RESPONSES_URL.test(url) ? new ResponseCalls(url, headers, socket) : undefined;
  }

  /** Returns whether the message was taken as a call. */
  fromProgram(engine: Engine, message: Message): boolean {
    const { type, stream_id: lane } = eventOf(message);
    if (type !== "response.create") return false;
    const body = message.toString();
    const receive = this.#receiver(lane);
    const step = engine.step(
      { kind: "http", transport: "websocket", method: "POST", url: this.#url, headers: this.#headers, body },
      {
        run: (step, _call, patched) => {
          listIn(this.#lanes, lane).push({ step, hasResponse: false });
          this.#socket.toServer(patched?.body ?? body);
        },
        receive: (delivery) => {
          if (delivery.type === "end") this.#open.delete(step);
          receive(delivery);
        },
      },
    );
    this.#open.add(step);
    return true;
  }

  /** Returns whether the message was part of the reply to a call. */
  fromServer(message: Message): boolean {
    const { type, stream_id: lane } = eventOf(message);
    const calls = this.#lanes.get(lane);
    const call = calls?.[0];
    if (!call || typeof type !== "string" || !RESPONSE_EVENT.test(type)) return false;

    if (!call.hasResponse) void call.step.deliverLater(STREAM_HEAD);
    call.hasResponse = true;
    const bytes = Buffer.from(`data: ${message.toString().replaceAll("\n", "\ndata: ")}\n\n`);
    void call.step.deliverLater({ type: "data", bytes });
    if (LAST_EVENT.test(type)) void calls.shift()?.step.deliverLater({ type: "end", outcome: "ok" });
    return true;
  }

  /** The server has closed the connection. */
  closed(): void {
    const value = new Error("The WebSocket closed before the response had ended");
    for (const calls of this.#lanes.values()) {
      for (const { step } of calls.splice(0))
        void step.deliverLater({ type: "end", outcome: "error", value });
    }
  }

  /** The program has dropped the connection. */
  cancel(): void {
    for (const step of this.#open) step.deliver({ type: "end", outcome: "cancelled" });
  }

  /** Turns a call's event stream back into messages. A reply that a fork made up gets the lane of its call. */
  #receiver(lane: unknown): (delivery: Delivery) => void {
    const inLane = (event: object) => JSON.stringify({ ...event, stream_id: lane });
    const parser = createParser({
      onEvent: ({ data }) => {
        const lacksLane = lane !== undefined && eventOf(data).stream_id === undefined;
        this.#socket.toProgram(lacksLane ? inLane(eventOf(data)) : data);
      },
    });
    const decoder = new TextDecoder();
    let status = 0;
    return (delivery) => {
      if (delivery.type === "response") status = delivery.status;
      if (delivery.type !== "data") return;
      const text = decoder.decode(delivery.bytes, { stream: true });
      if (status < 400) parser.feed(text);
      else this.#socket.toProgram(inLane({ ...eventOf(text), type: "error", status }));
    };
  }
}

export function eventOf(message: Message): Record<string, unknown> {
  const event = tryParseJson(message.toString());
  return isRecord(event) ? event : {};
}

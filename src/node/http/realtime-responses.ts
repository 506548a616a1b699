import { fieldsOf } from "../../providers/fields.ts";

type Event = Record<string, unknown>;

interface Unfinished {
  request: Event;
  response: Event;
  /** The items that are complete, by id. */
  output: Map<unknown, Event>;
}

/** Follows the responses of a served Realtime socket. A program waits for any that the cut leaves unfinished. */
export class RealtimeResponses {
  /** The requests that the server has not begun to answer, under the message that each came from. */
  readonly #asked = new Map<object, Event>();
  readonly #unfinished = new Map<unknown, Unfinished>();

  asked(outgoing: object, request: Event): void {
    this.#asked.set(outgoing, request);
  }

  forget(outgoing: object): void {
    this.#asked.delete(outgoing);
  }

  /** `item` is the one that `event` completes, if any. */
  received(event: Event, item: Event | undefined): void {
    const response = fieldsOf(event.response);
    if (item) this.#unfinished.get(event.response_id)?.output.set(item.id, item);
    if (event.type === "response.done") this.#unfinished.delete(response.id);
    if (event.type === "error") this.#takeRequest();
    if (event.type !== "response.created") return;
    // The server also starts a response by itself, when the user stops speaking.
    const request = this.#takeRequest() ?? { type: "response.create" };
    this.#unfinished.set(response.id, { request, response, output: new Map() });
  }

  /** A response with a complete item is ended there, since the program may have acted on it. Others are redone. */
  finish(): { toServer: Event[]; toProgram: Event[] } {
    const [toServer, toProgram]: [Event[], Event[]] = [[], []];
    for (const { request, response, output } of this.#unfinished.values()) {
      const completed = { ...response, status: "completed", output: [...output.values()] };
      if (output.size === 0) toServer.push(request);
      else toProgram.push({ type: "response.done", event_id: `event_${response.id}`, response: completed });
    }
    return { toServer: [...toServer, ...this.#asked.values()], toProgram };
  }

  #takeRequest(): Event | undefined {
    const [first] = this.#asked;
    if (first) this.#asked.delete(first[0]);
    return first?.[1];
  }
}

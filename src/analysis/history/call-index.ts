import type { WireReply } from "../../providers/index.ts";
import { Recent } from "../recent.ts";
import {
  continuedId,
  type NewCall,
  type PlacedCall,
  type Placement,
  placeCall,
  setReply,
} from "./place-call.ts";

/** Places the model calls of a run, given in order. It keeps each conversation's latest call, in bounded memory. */
export class CallIndex {
  readonly #recent = new Recent<PlacedCall>();
  /** The step that each id of a reply or of a stored conversation refers to. */
  readonly #stepById = new Map<string, number>();
  readonly #read: (n: number) => PlacedCall | undefined;

  /** `read` reads a call that is no longer in memory, with all its messages. */
  constructor(read: (n: number) => PlacedCall | undefined) {
    this.#read = read;
  }

  /** `characters` is the size of the request, which counts toward the memory limit. */
  begin(call: NewCall, characters: number): Placement {
    const placement = placeCall(call, {
      continued: this.#byId(continuedId(call.request)),
      candidates: () => this.#recent.current(),
      whole: this.#read,
    });
    const { previous } = placement.changes;
    if (previous !== null && placement.supersedesPrevious) this.#recent.retire(previous);
    this.#recent.add(call.n, placement.call, characters);
    return placement;
  }

  /** `ids` are those by which later requests may continue from this reply. */
  end(n: number, reply: WireReply, ids: string[]): void {
    for (const id of ids) this.#stepById.set(id, n);
    const call = this.#recent.get(n);
    if (call) setReply(call, reply);
  }

  #byId(id: string | undefined): PlacedCall | undefined {
    const n = id === undefined ? undefined : this.#stepById.get(id);
    return n === undefined ? undefined : (this.#recent.get(n) ?? this.#read(n));
  }
}

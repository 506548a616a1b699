import { attempt } from "../../base/attempt.ts";
import type { Run } from "../../engine/run.ts";
import { currentScope, inScope } from "../../node/scope.ts";
import type { FoundGetter } from "./find-streams.ts";

type Result = { value: unknown };

/** By the function that has taken a getter's place. */
const replacements = new WeakMap<object, ReturnedGetter>();

/**
 * A getter in a function's result, which may give a stream. Calling it may start or lock one, so that is left to the
 * caller. The tape notes the call, and a replay then makes it in the caller's place.
 */
export class ReturnedGetter {
  readonly #run: Run;
  readonly #site: string;
  readonly #get: () => unknown;
  readonly #holder: object;
  readonly #adopt: (result: Result) => void;
  /** What the getter last gave. Reading ahead may put a copy of a stream in `result`. */
  #last: { given: unknown; result: Result } | undefined;
  #ahead: Result | undefined;

  /** `site` names it on the tape, and `adopt` is given each new object that it returns. */
  constructor(
    run: Run,
    site: string,
    { holder, key, descriptor }: FoundGetter,
    adopt: (result: Result) => void,
  ) {
    // Another run may have returned the same object.
    const earlier = replacements.get(descriptor.get);
    this.#get = earlier ? earlier.#get : descriptor.get;
    this.#run = run;
    this.#site = site;
    this.#holder = holder;
    this.#adopt = adopt;

    const getter = this;
    function get(this: object): unknown {
      const isCallers = this === holder && currentScope()?.run !== run;
      return isCallers ? getter.#take() : getter.#get.call(this);
    }
    replacements.set(get, this);
    const enumerable = Object.hasOwn(holder, key) && descriptor.enumerable;
    Reflect.defineProperty(holder, key, { ...descriptor, get, enumerable });
  }

  static of({ descriptor }: FoundGetter): ReturnedGetter | undefined {
    return replacements.get(descriptor.get);
  }

  get wasCalledOnTape(): boolean {
    return this.#run.strategy.read(undefined, this.#site) !== undefined;
  }

  /** The caller's next use of the getter gets this result. */
  callAhead(): Result | undefined {
    const result = attempt(() => this.#call());
    // A plain value may change as the result is read.
    if (result === this.#last?.result) this.#ahead = result;
    if (result?.value instanceof Promise) result.value.catch(() => {});
    return result;
  }

  #take(): unknown {
    const result = this.#ahead ?? this.#call();
    this.#ahead = undefined;
    return result.value;
  }

  #call(): Result {
    const { root, isActive } = this.#run;
    const get = () => this.#get.call(this.#holder);
    const given = isActive ? inScope(root, get) : get();
    if (typeof given !== "object" || given === null) return { value: given };
    if (this.#last?.given === given) return this.#last.result;
    if (!isActive) return { value: given };
    if (!this.#last) root.read(this.#site, () => true);
    this.#last = { given, result: { value: given } };
    this.#adopt(this.#last.result);
    return this.#last.result;
  }
}

import { isThenable } from "../../base/warn.ts";

/** Code in which `yield` means "await, if there is anything to wait for". */
export type Procedure<Result> = Generator<unknown, Result, unknown>;

/** Runs synchronously until the procedure yields a promise, and from there on as a promise. */
export function perform<Result>(procedure: Procedure<Result>): Result | Promise<Result> {
  function resume(state: IteratorResult<unknown, Result>): Result | Promise<Result> {
    while (!state.done) {
      if (isThenable(state.value)) {
        return Promise.resolve(state.value).then(
          (value) => resume(procedure.next(value)),
          (error) => resume(procedure.throw(error)),
        );
      }
      state = procedure.next(state.value);
    }
    return state.value;
  }
  return resume(procedure.next());
}

import type { Backend } from "./backend.ts";

/** State that lasts across requests belongs to one backend, so that no project can reach another's. */
export function perBackend<State>(create: (backend: Backend) => State): (backend: Backend) => State {
  const states = new WeakMap<Backend, State>();
  return (backend) => {
    const state = states.get(backend) ?? create(backend);
    states.set(backend, state);
    return state;
  };
}

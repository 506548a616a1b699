/**
 * State that all copies of Retake in one thread share. The command line preloads one copy, and the program
 * may import another.
 */
export function shared<State>(name: string, create: () => State): State {
  const globals = globalThis as Record<symbol, State | undefined>;
  const key = Symbol.for(`retake.${name}`);
  if (globals[key] === undefined) Object.defineProperty(globalThis, key, { value: create() });
  return globals[key] as State;
}

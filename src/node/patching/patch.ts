import type { Target } from "./rewrite.ts";

/** A change to one module of an SDK, made once that module has been evaluated. */
export interface Patch extends Target {
  apply(scope: Scope): void;
}

/** A module's top-level names. Both methods throw where the name is not what the patch expects. */
export interface Scope {
  has(name: string): boolean;
  read<Value>(name: string): Value;
  replace<Fn extends AnyFunction>(name: string, wrap: (original: Fn) => Fn): void;
}

export type AnyFunction = (...args: never[]) => unknown;

export type Bindings = Record<string, { get(): unknown; set?(value: unknown): void }>;

export function scopeOf(bindings: Bindings, exported?: Record<string, unknown>): Scope {
  function read<Value>(name: string): Value {
    const value = bindings[name]?.get();
    if (value === undefined) throw new TypeError(`The module has no ${name}`);
    return value as Value;
  }

  return {
    has: (name) => bindings[name]?.get() !== undefined,
    read,
    replace<Fn extends AnyFunction>(name: string, wrap: (original: Fn) => Fn) {
      const set = bindings[name]?.set;
      if (!set) throw new TypeError(`${name} cannot be replaced`);
      const original = read<Fn>(name);
      const replacement = wrap(original);
      set(replacement);
      // CommonJS copies a function into its exports, where an ES module's export follows the name.
      if (exported?.[name] === original) Reflect.set(exported, name, replacement);
    },
  };
}

/** A patch that cannot be applied costs the program nothing: its tools go uncaptured, and replay says so. */
export function applyPatch(patch: Patch, scope: Scope): void {
  try {
    patch.apply(scope);
  } catch {}
}

export function prototypeOf<Instance>(scope: Scope, className: string): Instance {
  return scope.read<{ prototype: Instance }>(className).prototype;
}

const wrappers = new WeakSet<object>();

/** Wraps a method on a prototype or on one object, at most once, and without adding a visible key. */
export function wrapOnce<Owner extends object, Key extends keyof Owner>(
  owner: Owner,
  key: Key,
  wrap: (original: NonNullable<Owner[Key]>) => Owner[Key],
): void {
  const original = owner[key];
  if (typeof original !== "function") throw new TypeError(`${String(key)} is not a method`);
  if (wrappers.has(original)) return;
  const value = wrap(original) as object;
  wrappers.add(value);
  const enumerable = Object.prototype.propertyIsEnumerable.call(owner, key);
  // A frozen object keeps its method, and so stays uncaptured.
  Reflect.defineProperty(owner, key, { value, enumerable, writable: true, configurable: true });
}

/** A view of `original` with some members changed. The program's own object is not touched. */
export function overriding<Original extends object>(
  original: Original,
  members: Partial<Original>,
): Original {
  const descriptors = { ...Object.getOwnPropertyDescriptors(original) };
  return Object.create(original, { ...descriptors, ...Object.getOwnPropertyDescriptors(members) });
}

/** A patch that only collects classes, so that what a tape gives back can be made one of them again. */
export function collectClasses<Class>(
  target: Omit<Target, "shape">,
  into: (name: string, found: Class) => void,
): Patch {
  return {
    ...target,
    shape: [],
    apply(scope) {
      for (const name of target.names) if (scope.has(name)) into(name, scope.read<Class>(name));
    },
  };
}

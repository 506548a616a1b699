import type { Target } from "./rewrite.ts";

/** A change to one module of an SDK, made once that module has been evaluated. */
export interface Patch extends Target {
  /** It captures tools that the program can run although no reply asks for them, so no reply can be refused. */
  isRequired?: true;
  apply(module: PatchedModule): void;
}

/** A module's top-level names. `read` and `replace` throw if the name is missing or cannot be replaced. */
export interface PatchedModule {
  has(name: string): boolean;
  read<Value>(name: string): Value;
  replace<Fn extends AnyFunction>(name: string, wrap: (original: Fn) => Fn): void;
}

export type AnyFunction = (...args: never[]) => unknown;

export type Bindings = Record<string, { get(): unknown; set?(value: unknown): void }>;

export function patchedModule(bindings: Bindings, exported?: Record<string, unknown>): PatchedModule {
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
      // An ES module's export is a live binding, but a CommonJS export is a copy and must be replaced too.
      if (exported?.[name] === original) Reflect.set(exported, name, replacement);
    },
  };
}

/** Returns false if the patch fails. The SDK's tools then stay uncaptured, and replay refuses them. */
export function applyPatch(patch: Patch, module: PatchedModule): boolean {
  try {
    patch.apply(module);
    return true;
  } catch {
    return false;
  }
}

export function prototypeOf<Instance>(module: PatchedModule, className: string): Instance {
  return module.read<{ prototype: Instance }>(className).prototype;
}

const wrappers = new WeakSet<object>();

/**
 * Wraps a method on a prototype or on one object, at most once, and without adding a visible key. Returns false
 * if the object is frozen, in which case the method stays uncaptured.
 */
export function wrapOnce<Owner extends object, Key extends keyof Owner>(
  owner: Owner,
  key: Key,
  wrap: (original: NonNullable<Owner[Key]>) => Owner[Key],
): boolean {
  const original = owner[key];
  if (typeof original !== "function") throw new TypeError(`${String(key)} is not a method`);
  if (wrappers.has(original)) return true;
  const value = wrap(original) as object;
  wrappers.add(value);
  const enumerable = Object.prototype.propertyIsEnumerable.call(owner, key);
  return Reflect.defineProperty(owner, key, { value, enumerable, writable: true, configurable: true });
}

/** A view of `original` with some members changed. The program's own object is not touched. */
export function overriding<Original extends object>(
  original: Original,
  members: Partial<Original>,
): Original {
  const descriptors = { ...Object.getOwnPropertyDescriptors(original) };
  return Object.create(original, { ...descriptors, ...Object.getOwnPropertyDescriptors(members) });
}

/** A patch that only collects classes, so that values from a tape can be made instances of them. */
export function collectClasses<Class>(
  target: Omit<Target, "shape">,
  into: (name: string, found: Class) => void,
): Patch {
  return {
    ...target,
    shape: [],
    inBundle: target.inBundle && { ...target.inBundle, takesEach: true },
    apply(module) {
      for (const name of target.names) if (module.has(name)) into(name, module.read<Class>(name));
    },
  };
}

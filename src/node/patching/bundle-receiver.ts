import { listIn } from "../../base/lists.ts";
import { mayBeNamed } from "./landmarks.ts";
import { type AnyFunction, applyPatch, type Patch, type PatchedModule } from "./patch.ts";

type Wrap = (original: AnyFunction) => AnyFunction;

/**
 * Applies patches to the classes and functions that rewritten bundles hand over. A patch is known by its index, and a
 * landmark by its position in the patch.
 */
export class BundleReceiver {
  readonly #patches: Patch[];
  /** The classes of each patch that still waits for others. */
  readonly #classes = new Map<number, Map<string, unknown>>();
  /** The classes that wait for an instance. Each route of an application may have its own copy. */
  readonly #unused = new Map<number, Map<string, unknown>[]>();
  readonly #wraps = new Map<string, Wrap>();

  constructor(patches: Patch[]) {
    this.#patches = patches;
  }

  /** Called before a bundle runs, so that its adapters are ready before any reply asks for a tool. */
  found(indexes: number[]): void {
    for (const index of indexes) if (!this.#patches[index]?.inBundle?.classes) this.#apply(index, new Map());
  }

  takeClass(index: number, position: number, Class: { name: unknown }): void {
    const { names = [], inBundle } = this.#patches[index] ?? {};
    const { classes = {}, takesEach, waitsForInstance } = inBundle ?? {};
    const name = Object.keys(classes)[position] ?? "";
    if (typeof Class.name === "string" && !mayBeNamed(Class.name, [name, ...names])) return;
    // A tape names the class of a value or an error, and the minifier's name differs from build to build.
    Reflect.defineProperty(Class, "name", { value: name });
    const taken = (this.#classes.get(index) ?? new Map()).set(name, Class);
    this.#classes.set(index, taken);
    if (!takesEach && taken.size < Object.keys(classes).length) return;
    this.#classes.delete(index);
    if (waitsForInstance) listIn(this.#unused, index).push(taken);
    else this.#apply(index, taken);
  }

  constructing(index: number): void {
    for (const classes of this.#unused.get(index)?.splice(0) ?? []) this.#apply(index, classes);
  }

  wrapper(index: number, position: number): Wrap | undefined {
    return this.#wraps.get(`${index} ${position}`);
  }

  #apply(index: number, classes: Map<string, unknown>): void {
    const patch = this.#patches[index];
    const functions = patch?.inBundle?.functions ?? {};
    const module: PatchedModule = {
      has: (name) => classes.has(name) || name in functions,
      read<Value>(name: string) {
        if (!classes.has(name)) throw new TypeError(`The bundle has no class ${name}`);
        return classes.get(name) as Value;
      },
      replace: (name, wrap) => {
        if (!(name in functions)) throw new TypeError(`${name} cannot be replaced`);
        this.#wraps.set(`${index} ${Object.keys(functions).indexOf(name)}`, wrap as unknown as Wrap);
      },
    };
    if (patch) applyPatch(patch, module);
  }
}

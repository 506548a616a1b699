import { types } from "node:util";

/**
 * A driver lets the program convert values with functions of its own. A tape cannot restore the methods of an
 * instance that such a function returns. So it stores the function's name and input, and a replay calls it again.
 */

const MARK = "$converted";
const MAX_DEPTH = 50;

interface Conversion {
  [MARK]: string;
  from: unknown[];
}

const conversions = new WeakMap<object, Conversion>();
let hasConversions = false;

/** Notes that the program's function `name` made `result`. `input` is called only if that needs to be stored. */
export function noteConversion(name: string, result: unknown, input: () => unknown[]): void {
  if (!isObject(result) || !holdsInstance(result, 0)) return;
  const from = input();
  if (from.includes(result) || conversions.has(result)) return;
  conversions.set(result, { [MARK]: name, from });
  hasConversions = true;
}

/** A copy of `rows` for the tape, in which each noted value is replaced by how it was made. */
export function withoutConversions(rows: unknown[]): unknown[] {
  function replaced(value: unknown, depth: number): unknown {
    if (!isObject(value) || depth > MAX_DEPTH) return value;
    return mapMembers(conversions.get(value) ?? value, (member) => replaced(member, depth + 1));
  }
  return hasConversions ? Array.from(rows, (row) => replaced(row, 0)) : Array.from(rows);
}

/** Undoes `withoutConversions`. `convert` calls the function that has this name today. */
export function withConversions(
  rows: unknown[],
  convert: (name: string, input: unknown[]) => unknown,
): unknown[] {
  function converted(value: unknown, depth: number): unknown {
    if (!isObject(value) || depth > MAX_DEPTH) return value;
    const copy = mapMembers(value, (member) => converted(member, depth + 1)) as Partial<Conversion>;
    const name = copy[MARK];
    return typeof name === "string" && Array.isArray(copy.from) ? convert(name, copy.from) : copy;
  }
  return rows.map((row) => converted(row, 0));
}

function isObject(value: unknown): value is object {
  return typeof value === "function" || (typeof value === "object" && value !== null);
}

function isContainer(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === Array.prototype;
}

function mapMembers(value: object, map: (member: unknown) => unknown): object {
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map(map);
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, map(member)]));
}

function holdsInstance(value: object, depth: number): boolean {
  if (!isContainer(value))
    return !(types.isDate(value) && value.constructor === Date) && !Buffer.isBuffer(value);
  const isInstance = (member: unknown) =>
    isObject(member) && !conversions.has(member) && holdsInstance(member, depth + 1);
  return depth > MAX_DEPTH || Object.values(value).some(isInstance);
}

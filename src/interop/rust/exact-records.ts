import { messageOf } from "../../base/errors.ts";
import type { Input } from "../input/input.ts";

/** Each record of a log, read from its exact text. What `read` throws gains the file and line. */
export function* exactRecords<Item>(input: Input, read: (text: string) => Item): Generator<Item> {
  for (const span of input.items()) {
    const text = span.text();
    let item: Item;
    try {
      item = read(text);
    } catch (error) {
      throw span.error(
        isStrictJson(text) ? messageOf(error) : "a number is NaN or Infinity, which this format cannot hold",
      );
    }
    yield item;
  }
}

/** The scanner also accepts Python's `NaN` and `Infinity`, and nothing else that JSON forbids. */
function isStrictJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

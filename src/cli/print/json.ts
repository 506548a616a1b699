import { inertJson, print } from "../terminal.ts";

/**
 * The lines of `JSON.stringify(fields, null, 2)`, where a field may be any iterable. Lists are written one element
 * at a time, so output of any size takes bounded memory.
 */
export function* jsonLines(fields: object): Generator<string> {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  yield "{";
  for (const [index, [name, value]] of entries.entries()) {
    const lead = `  ${JSON.stringify(name)}: `;
    const comma = index < entries.length - 1 ? "," : "";
    if (isList(value)) yield* listLines(lead, value, comma);
    else yield lead + indented(value, "  ") + comma;
  }
  yield "}";
}

/** Prints a JSON array, one element at a time. */
export async function printJsonArray(list: Iterable<unknown> | AsyncIterable<unknown>): Promise<void> {
  let held: string | undefined;
  for await (const element of list) {
    await print(held === undefined ? "[" : `${held},`);
    held = `  ${indented(element, "  ")}`;
  }
  await print(held === undefined ? "[]" : `${held}\n]`);
}

function* listLines(lead: string, list: Iterable<unknown>, comma: string): Generator<string> {
  let held: string | undefined;
  for (const element of list) {
    yield held === undefined ? `${lead}[` : `${held},`;
    held = `    ${indented(element, "    ")}`;
  }
  yield held === undefined ? `${lead}[]${comma}` : `${held}\n  ]${comma}`;
}

function isList(value: unknown): value is Iterable<unknown> {
  return typeof value === "object" && value !== null && Symbol.iterator in value;
}

function indented(value: unknown, indent: string): string {
  return inertJson(value).replaceAll("\n", `\n${indent}`);
}

import type { HeaderList, InterimResponse } from "../../tape/events.ts";

/** Conversions between the forms in which Node and undici list headers. */

/** `names` are in lower case. */
export function without(headers: HeaderList, ...names: string[]): HeaderList {
  return headers.filter(([name]) => !names.includes(name.toLowerCase()));
}

export function inLowerCase(headers: HeaderList): HeaderList {
  return headers.map(([name, value]) => [name.toLowerCase(), value]);
}

/** Takes names and values in turn, as in `rawHeaders`. */
export function pairsOf(flat: readonly (string | Buffer)[]): HeaderList {
  const text = flat.map((item) => (typeof item === "string" ? item : item.toString("latin1")));
  return text.flatMap((name, at): HeaderList => (at % 2 === 0 ? [[name, text[at + 1] ?? ""]] : []));
}

/** Takes a record, an iterable of pairs or a flat array. A value may be a list. */
export function listHeaders(headers: unknown): HeaderList {
  if (typeof headers !== "object" || headers === null) return [];
  if (Array.isArray(headers) && !Array.isArray(headers[0])) return pairsOf(headers.map(String));
  const entries =
    Symbol.iterator in headers ? [...(headers as Iterable<[string, unknown]>)] : Object.entries(headers);
  const list: HeaderList = [];
  for (const [name, values] of entries) {
    if (Array.isArray(values)) for (const value of values) list.push([name, String(value)]);
    else if (values !== undefined && values !== null) list.push([name, String(values)]);
  }
  return list;
}

/** Headers by name, with a list where a name repeats. */
export function grouped(headers: HeaderList): Record<string, string | string[]> {
  const byName = new Map<string, string | string[]>();
  for (const [name, value] of headers) {
    const earlier = byName.get(name);
    byName.set(name, earlier === undefined ? value : [earlier, value].flat());
  }
  return Object.fromEntries(byName);
}

/** The head of a response, as HTTP/1.1 sends it. */
export function headText({ status, statusText, headers }: InterimResponse): string {
  return `HTTP/1.1 ${status} ${statusText}\r\n${headerLines(headers)}\r\n`;
}

export function headerLines(headers: HeaderList): string {
  return headers.map(([name, value]) => `${name}: ${value}\r\n`).join("");
}

import { NAME_WORD } from "./names.ts";
import type { Scrubber } from "./scrubber.ts";

const TOKEN = /'[^']*'|"[^"]*"|`[^`]*`|[$?]\d+|[\w$]+|[<>!=]+|\S/g;
const PLACEHOLDER = /^(\$\d+|\?\d*)$/;

/**
 * Learns the credentials among a statement's positional parameters, which have no name but that of their column:
 * the one in `password = $1`, or the one at the same place in the list of an `INSERT`.
 */
export function learnFromParameters(statement: string, params: unknown, scrubber: Scrubber): void {
  if (!Array.isArray(params) || !NAME_WORD.test(statement)) return;
  const tokens = statement.match(TOKEN) ?? [];
  let columns: string[] | undefined;
  let list: string[] = [];
  let depth = 0;
  let item = 0;
  let count = 0;
  for (const [index, token] of tokens.entries()) {
    if (token === "(" && depth++ === 0) [list, item] = [[], 0];
    else if (token === ")") depth--;
    else if (token === "," && depth === 1) item++;
    else if (depth === 0 && token !== ",") columns = /^values$/i.test(token) ? list : undefined;
    else if (depth === 1) list[item] = token;
    if (!PLACEHOLDER.test(token)) continue;

    const value: unknown = params[token === "?" ? count++ : Number(token.slice(1)) - 1];
    // A function may stand between them, as in `password = crypt($1, salt)`.
    const operator = tokens[index - 1] === "(" ? index - 3 : index - 1;
    const column = /^(=|<>|!=)$/.test(tokens[operator] ?? "") ? tokens[operator - 1] : columns?.[item];
    if (column && typeof value === "string") scrubber.scrub(value, column.replace(/["`]/g, ""));
  }
}

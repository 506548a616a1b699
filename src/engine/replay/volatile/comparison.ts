import { sameJson } from "../../../analysis/values.ts";
import { canonicalJson, fieldsAt, isRecord, type Json, withoutFields } from "../../../base/json.ts";
import { listIn } from "../../../base/lists.ts";
import { isToolResult } from "../../../providers/tool-shapes.ts";
import { type Cause, MADE_UP_ID, type TextRule, withRecordedValues } from "./text-rules.ts";

/** Which rules apply to a text depends on who wrote it. A task is the user's, and has the fewest. */
export type Place = "other" | "system prompt" | "output";

/** The fields and patterns that are left out, whatever they hold. Patterns are global. */
export interface Ignored {
  fields: readonly string[];
  patterns: readonly (readonly [name: string, pattern: RegExp])[];
}

const SYSTEM_FIELDS = new Set(["system", "instructions", "systemInstruction", "system_instruction"]);
/** Where a message, an item or a block of the conversation has its id, or names a call. */
const ID_PATH =
  /^(request\.)?(messages|input|contents)(\.(content|parts|tool_calls))?(\.(functionCall|functionResponse|toolUse|toolResult))?\.(id|call_id|tool_call_id|tool_use_id|toolUseId|toolCallId)$/;

/**
 * One comparison of a recorded value with today's. It takes out each difference that is let pass, so that what is
 * left can be compared, and shown, like any other value.
 */
export class Comparison {
  recorded: Json;
  actual: Json;
  /** Why differences were let pass. */
  readonly causes = new Set<Cause>();
  /** Each id stands for one other, so that results stay paired with their calls. */
  readonly #ids = { recorded: new Map<string, string>(), actual: new Map<string, string>() };

  constructor(recorded: Json, actual: Json) {
    this.recorded = recorded;
    this.actual = actual;
  }

  get isEqual(): boolean {
    return sameJson(this.recorded, this.actual);
  }

  ignore({ fields, patterns }: Ignored): this {
    const [before, now] = [new Map<string, Json[]>(), new Map<string, Json[]>()];
    const differs = (name: string) => canonicalJson(before.get(name)) !== canonicalJson(now.get(name));
    for (const field of fields) {
      if (canonicalJson(fieldsAt(this.recorded, field)) !== canonicalJson(fieldsAt(this.actual, field)))
        this.causes.add({ reason: "field", message: `the ignored field ${field} differs` });
    }
    this.recorded = withoutMatches(withoutFields(this.recorded, fields), patterns, before);
    this.actual = withoutMatches(withoutFields(this.actual, fields), patterns, now);
    for (const [name] of patterns)
      if (differs(name))
        this.causes.add({ reason: "pattern", message: `the ignored text "${name}" differs` });
    return this;
  }

  /** Gives today's value the recorded text, wherever a rule of that place allows it. */
  apply(rules: Record<Place, readonly TextRule[]>, start: Place, { renamesIds = false } = {}): this {
    const visit = (recorded: Json | undefined, actual: Json, path: string, place: Place): Json => {
      if (recorded === actual) return actual;
      if (typeof recorded === "string" && typeof actual === "string")
        return this.#text(recorded, actual, rules[place]);
      if (Array.isArray(recorded) && Array.isArray(actual))
        return actual.map((item, index) => visit(recorded[index], item, path, place));
      if (!isRecord(recorded) || !isRecord(actual)) return actual;

      const inner = placeOf(actual, path) ?? place;
      const entries = Object.entries(actual).map(([key, field]) => {
        const [before, at] = [recorded[key], path === "" ? key : `${path}.${key}`];
        if (before === field) return [key, field];
        if (renamesIds && ID_PATH.test(at) && isOwnId(actual)) return [key, this.#id(before, field)];
        if (typeof before === "number" && typeof field === "number")
          return [key, this.#number(key, before, field, rules[inner])];
        return [key, visit(before, field, at, SYSTEM_FIELDS.has(at) ? "system prompt" : inner)];
      });
      return Object.fromEntries(entries);
    };
    this.actual = visit(this.recorded, this.actual, "", start);
    return this;
  }

  #text(recorded: string, actual: string, rules: readonly TextRule[]): string {
    let text = actual;
    for (const rule of rules) {
      if (text === recorded) break;
      const next = withRecordedValues(recorded, text, rule);
      if (next !== text) this.causes.add(rule);
      text = next;
    }
    return text;
  }

  /** Only its name shows what a number is, as in `duration_ms: 12`. */
  #number(key: string, recorded: number, actual: number, rules: readonly TextRule[]): number {
    const named = `${key}: ${recorded}`;
    return this.#text(named, `${key}: ${actual}`, rules) === named ? recorded : actual;
  }

  #id(recorded: Json | undefined, actual: Json): Json {
    if (typeof recorded !== "string" || typeof actual !== "string") return actual;
    const ids = this.#ids;
    if ((ids.recorded.get(recorded) ?? actual) !== actual) return actual;
    if ((ids.actual.get(actual) ?? recorded) !== recorded) return actual;
    ids.recorded.set(recorded, actual);
    ids.actual.set(actual, recorded);
    this.causes.add(MADE_UP_ID);
    return recorded;
  }
}

function placeOf(item: Record<string, unknown>, path: string): Place | undefined {
  if (item.role === "system" || item.role === "developer") return "system prompt";
  return isToolResult(item, path.slice(path.lastIndexOf(".") + 1)) ? "output" : undefined;
}

/** An item that is nothing but an id refers to content that the provider holds. */
function isOwnId(item: Record<string, unknown>): boolean {
  return Object.keys(item).some((key) => key !== "id" && key !== "type");
}

/**
 * Adds what it takes out to `removed`, by the pattern's name. A block of text that held nothing else goes too, since the
 * other run may have no such block.
 */
function withoutMatches(value: Json, patterns: Ignored["patterns"], removed: Map<string, Json[]>): Json {
  if (patterns.length === 0) return value;
  if (typeof value === "string") {
    let text = value;
    for (const [name, pattern] of patterns) {
      text = text.replace(pattern, (match) => {
        listIn(removed, name).push(match);
        return "";
      });
    }
    return text;
  }
  if (Array.isArray(value)) {
    return value.flatMap((item) => {
      const rest = withoutMatches(item, patterns, removed);
      return isRecord(item) && isRecord(rest) && rest.text === "" && item.text !== "" ? [] : [rest];
    });
  }
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [key, withoutMatches(field, patterns, removed)]),
  );
}

import { isRecord, type Json } from "../base/json.ts";

/**
 * A tape stores what JSON cannot hold as `{ "$retake": TAG, … }`, or from Python as `{ "python:TYPE": CONTENT }`.
 * This file reads both for display. The web app imports it, so it must not import Node modules.
 */

export interface TaggedValue {
  type: string;
  content: Json;
}

const PYTHON = "python:";
/** The field that holds the whole content of each tag. Any other tag is shown with all its fields. */
const CONTENT_FIELDS = new Map(
  Object.entries({
    number: "value",
    bigint: "value",
    date: "value",
    url: "value",
    query: "value",
    set: "values",
    map: "entries",
    bytes: "text",
    object: "fields",
  }),
);

/** `undefined` for a value that is plain JSON. */
export function readTagged(value: Json): TaggedValue | undefined {
  if (!isRecord(value)) return undefined;
  const { $retake: tag, class: className } = value;
  if (typeof tag === "string") {
    const content = value[CONTENT_FIELDS.get(tag) ?? ""];
    const type = tag === "object" && typeof className === "string" ? className : tag;
    return content === undefined ? undefined : { type, content };
  }
  const [key, other] = Object.keys(value);
  if (!key?.startsWith(PYTHON) || other !== undefined) return undefined;
  const name = key.slice(PYTHON.length);
  return { type: name.slice(name.lastIndexOf(".") + 1), content: pythonContent(name, value[key] ?? null) };
}

/** The value with each tagged part replaced by its content. */
export function withoutTags(value: Json): Json {
  const tagged = readTagged(value);
  if (tagged) return withoutTags(tagged.content);
  if (Array.isArray(value)) return value.map(withoutTags);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withoutTags(item)]));
}

function pythonContent(name: string, content: Json): Json {
  if (name === "object" && isRecord(content)) return content.__repr__ ?? content;
  if (name === "datetime.timezone" && typeof content === "number") return offsetText(content);
  if (!Array.isArray(content)) return content;
  switch (name) {
    case "datetime.date":
      return dateText(content);
    case "datetime.time":
      return timeText(content);
    case "datetime.datetime":
      return `${dateText(content)} ${timeText(content.slice(3))}`;
    case "datetime.timedelta": {
      const [days = 0, seconds = 0, microseconds = 0] = content;
      return { days, seconds, microseconds };
    }
    default:
      return content;
  }
}

function dateText([year, month, day]: Json[]): string {
  return `${padded(year, 4)}-${padded(month)}-${padded(day)}`;
}

function timeText([hour, minute, second, microsecond, zone]: Json[]): string {
  const fraction = microsecond ? `.${padded(microsecond, 6)}` : "";
  return `${padded(hour)}:${padded(minute)}:${padded(second)}${fraction}${zone ? ` ${textOf(zone)}` : ""}`;
}

function offsetText(seconds: number): string {
  const minutes = Math.round(Math.abs(seconds) / 60);
  return `${seconds < 0 ? "-" : "+"}${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}`;
}

function padded(value: Json | undefined, digits = 2): string {
  return textOf(value ?? null).padStart(digits, "0");
}

function textOf(value: Json): string {
  const plain = withoutTags(value);
  return typeof plain === "string" ? plain : JSON.stringify(plain);
}

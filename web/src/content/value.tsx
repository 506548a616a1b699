import { use } from "react";
import { readTagged } from "../../../src/analysis/tagged-values.ts";
import { count } from "../../../src/base/format.ts";
import { type Json, tryParseJson } from "../../../src/base/json.ts";
import { useVisitState } from "../lib/visit-state.ts";
import { PlainText } from "./clipped.tsx";
import { LongCode } from "./code.tsx";
import { endOfMatches, Marked, Sought } from "./matches.tsx";
import { isMedia, Media } from "./media.tsx";

const ENTRIES_AT_FIRST = 12;
const ENTRIES_PER_CLICK = 500;
const MAX_DEPTH = 6;
const INLINE_LENGTH = 72;

/** Renders arguments or a result. Text keeps its line breaks, and text that holds JSON is shown as that value. */
export function Value({ value, lines = 12 }: { value: Json | undefined; lines?: number }) {
  return (
    <div className="value">
      <Node value={parseIfJson(value ?? null)} depth={0} lines={lines} />
    </div>
  );
}

function Node({ value, depth, lines }: { value: Json; depth: number; lines: number }) {
  if (typeof value === "string") return <Text text={value} lines={lines} />;
  const tagged = readTagged(value);
  if (tagged)
    return (
      <div className="tagged">
        <i className="soft">{tagged.type}</i>
        <Node value={tagged.content} depth={depth} lines={lines} />
      </div>
    );
  if (isInline(value))
    return (
      <span className="literal">
        <Marked text={inline(value)} />
      </span>
    );
  if (depth >= MAX_DEPTH)
    return <LongCode text={JSON.stringify(value, null, 2)} language="json" lines={lines} />;

  return <Entries {...{ value, depth, lines }} />;
}

function Entries({ value, depth, lines }: { value: Json; depth: number; lines: number }) {
  const entries = Object.entries(value ?? {});
  const [clicks, setClicks] = useVisitState(`entries ${depth} ${entries.length} ${entries[0]?.[0]}`, 0);
  const phrases = use(Sought);
  const firstMatches = phrases.map((phrase) =>
    entries.findIndex((entry) => endOfMatches(textIn(entry), [phrase]) > 0),
  );
  const atFirst = Math.max(2, Math.floor(Math.max(ENTRIES_AT_FIRST, lines) / (Array.isArray(value) ? 3 : 1)));
  const shown = entries.slice(
    0,
    Math.max(atFirst, ...firstMatches.map((index) => index + 1)) + clicks * ENTRIES_PER_CLICK,
  );
  return (
    <>
      <dl className="entries">
        {shown.map(([key, item]) => (
          <div key={key} className={isInline(item) ? undefined : "nested"}>
            <dt>
              <Marked text={key} />
            </dt>
            <dd>
              <Node value={item} depth={depth + 1} lines={lines} />
            </dd>
          </div>
        ))}
      </dl>
      {shown.length < entries.length && (
        <button type="button" className="more" onClick={() => setClicks(clicks + 1)}>
          Show more ({count(entries.length - shown.length)} of {count(entries.length)})
        </button>
      )}
    </>
  );
}

function Text({ text, lines }: { text: string; lines: number }) {
  if (text === "") return <span className="literal">""</span>;
  if (isMedia(text)) return <Media url={text} />;
  return <PlainText text={text} lines={lines} />;
}

function textIn(value: Json): string {
  return typeof value === "object" && value !== null
    ? Object.entries(value).flat().map(textIn).join(" ")
    : String(value);
}

export function isEmpty(value: Json): boolean {
  return typeof value === "object" && Object.keys(value ?? {}).length === 0;
}

/** Whether a value needs no rows of its own. */
function isInline(value: Json): boolean {
  if (typeof value !== "object" || value === null) return true;
  const tagged = readTagged(value);
  if (tagged) return isInline(tagged.content);
  if (!Array.isArray(value)) return Object.keys(value).length === 0 || value.$retake === "undefined";
  const isFlat = value.every((item) => typeof item !== "object" && !isMedia(String(item)));
  return isFlat && JSON.stringify(value).length <= INLINE_LENGTH;
}

function inline(value: Json): string {
  if (Array.isArray(value)) return `[${value.map((item) => JSON.stringify(item)).join(", ")}]`;
  return typeof value === "object" && value?.$retake === "undefined" ? "undefined" : JSON.stringify(value);
}

/** Parses text that holds a JSON object or array, unless that would change a number or a key. */
export function parseIfJson(value: Json): Json {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  const parsed = tryParseJson(value) as Json | undefined;
  if (parsed === undefined) return value;
  const compact = value.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g, (token) =>
    token.startsWith('"') ? JSON.stringify(JSON.parse(token)) : "",
  );
  return JSON.stringify(parsed) === compact ? parsed : value;
}

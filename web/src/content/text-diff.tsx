import { type ChangeObject, diffArrays, diffWordsWithSpace } from "diff";
import { memo, type ReactNode } from "react";
import { plural } from "../../../src/base/format.ts";
import type { Json } from "../../../src/base/json.ts";
import type { Message, Part } from "../../../src/tape/messages.ts";
import { classes } from "../lib/format.ts";
import { useVisitState } from "../lib/visit-state.ts";
import { parseIfJson } from "./value.tsx";

const CONTEXT_LINES = 3;
const ROWS_PER_CLICK = 200;
/** If diffing takes longer than this, the two texts are shown as wholly different. */
const DIFF_LIMITS = { timeout: 200 };
/** Lines with less in common than this are not marked word by word. */
const LEAST_SHARED = 0.35;

/** A line of each text. One that only the other text has is `undefined`. */
interface Row {
  a: string | undefined;
  b: string | undefined;
}

interface Props {
  a: string | undefined;
  b: string | undefined;
  /** In two columns, instead of one line above the other. */
  sideBySide?: boolean;
}

export const TextDiff = memo(function TextDiff({ a, b, sideBySide }: Props) {
  const name = `diff ${a?.length} ${b?.length}`;
  const [isUnfolded, setUnfolded] = useVisitState(`${name} unfolded`, false);
  const [limit, setLimit] = useVisitState(`${name} rows`, ROWS_PER_CLICK);
  const rows = rowsOf(a, b);
  const isNearChange = (index: number) =>
    rows.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some((row) => row.a !== row.b);

  const shown: (Row | number)[] = [];
  for (const [index, row] of rows.entries()) {
    const last = shown.at(-1);
    if (isUnfolded || isNearChange(index)) shown.push(row);
    else if (typeof last === "number") shown[shown.length - 1] = last + 1;
    else shown.push(1);
  }

  return (
    <div className={classes("text-diff", sideBySide && "side-by-side")}>
      {shown.slice(0, limit).map((row, index) =>
        typeof row === "number" ? (
          <button key={index} type="button" className="more" onClick={() => setUnfolded(true)}>
            {plural(row, "unchanged line")}
          </button>
        ) : (
          <Lines key={index} {...row} />
        ),
      )}
      {shown.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + ROWS_PER_CLICK * 5)}>
          Show more ({plural(shown.length - limit, "line")})
        </button>
      )}
    </div>
  );
});

function Lines({ a, b }: Row) {
  const words = a !== undefined && b !== undefined && a !== b ? wordChanges(a, b) : undefined;
  const marked = (Mark: "del" | "ins", skip: "added" | "removed", text: string): ReactNode => {
    if (a === b) return text;
    if (!words) return <Mark className="whole">{text}</Mark>;
    return words
      .filter((word) => !word[skip])
      .map(({ added, removed, value }, index) =>
        added || removed ? <Mark key={index}>{value}</Mark> : value,
      );
  };
  const kind = (text: string | undefined, changed: string) => {
    if (text === undefined) return "absent";
    return a === b ? "same" : changed;
  };
  return (
    <>
      <div className={`a ${kind(a, "removed")}`}>{a !== undefined && marked("del", "added", a)}</div>
      <div className={`b ${kind(b, "added")}`}>{b !== undefined && marked("ins", "removed", b)}</div>
    </>
  );
}

function wordChanges(a: string, b: string): ChangeObject<string>[] | undefined {
  const changes = diffWordsWithSpace(a, b, { maxEditLength: 200 });
  const shared =
    changes
      ?.filter(({ added, removed }) => !added && !removed)
      .map(({ value }) => value)
      .join("") ?? "";
  return shared.length >= LEAST_SHARED * Math.min(a.length, b.length) ? changes : undefined;
}

function rowsOf(a: string | undefined, b: string | undefined): Row[] {
  const [before, after] = [a?.split("\n") ?? [], b?.split("\n") ?? []];
  const paired = (removed: string[], added: string[]) =>
    Array.from({ length: Math.max(removed.length, added.length) }, (_, index) => ({
      a: removed[index],
      b: added[index],
    }));
  const changes = diffArrays(before, after, DIFF_LIMITS);
  if (!changes) return paired(before, after);

  return changes.flatMap((change, index) => {
    const [previous, next] = [changes[index - 1], changes[index + 1]];
    if (change.removed) return paired(change.value, next?.added ? next.value : []);
    if (change.added) return previous?.removed ? [] : paired([], change.value);
    return paired(change.value, change.value);
  });
}

/** A value as text for a line diff. JSON is indented, including JSON inside a string. */
export function comparable(value: Json | undefined): string | undefined {
  const plain = value === undefined ? undefined : parseIfJson(value);
  return typeof plain === "string" ? plain : JSON.stringify(plain, null, 2);
}

export function comparableMessages(messages: readonly Message[]): string {
  return messages.flatMap(({ parts }) => parts.map(comparablePart)).join("\n");
}

function comparablePart(part: Part): string {
  if (part.type === "text" || part.type === "reasoning") return part.text;
  if (part.type === "tool_call") return `${part.name} ${comparable(part.args)}`;
  if (part.type === "tool_result") return comparable(part.result) ?? "";
  return part.type === "media"
    ? `[${part.mediaType ?? "media"}] ${part.url}`
    : `[${part.label}] ${comparable(part.value)}`;
}

import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isRecord } from "../../base/json.ts";
import { countOf, stringOf } from "../../providers/fields.ts";
import type { Fields } from "../../providers/types.ts";
import type { Companions } from "../format.ts";
import type { Input } from "../input/input.ts";
import type { JsonSpan } from "../input/json-span.ts";
import { countsIn } from "../values.ts";
import { openingLine, uuidTime } from "./lines.ts";

const DAY_MS = 24 * 60 * 60_000;
const DAY_FOLDER = /[\\/]\d{4}[\\/]\d\d[\\/]\d\d$/;
const ROLLOUT_ID = /([0-9a-f-]{36})\.jsonl(?:\.gz|\.zst)?$/;

/**
 * A fork, or a thread's later file, holds only its own lines. Its `history_base` names the file that it continues,
 * and how much of it. `isWhole` is false where a file of that chain was not found.
 */
export async function inheritedLines(
  input: Input,
  companions: Companions,
): Promise<{ lines: JsonSpan[]; isWhole: boolean }> {
  const pages: JsonSpan[][] = [];
  const visited = new Set([resolve(input.path ?? "")]);
  for (let file = input; ; ) {
    const base = openingLine(file)?.payload.history_base;
    const path = isRecord(base) && file.path ? findRollout(stringOf(base.thread_id), file.path) : undefined;
    if (!isRecord(base) || path === undefined || visited.has(path)) {
      return { lines: pages.reverse().flat(), isWhole: !isRecord(base) };
    }
    visited.add(path);
    file = await companions.consult(path);
    const cut = countsIn(base);
    pages.push([...file.items()].filter((line) => isBefore(line, cut)));
  }
}

/** Ordinals are preferred, because they stay right when a file is saved with other line endings. */
function isBefore(line: JsonSpan, cut: Fields): boolean {
  const ordinal = line.value("ordinal");
  if (typeof ordinal === "number") return ordinal < countOf(cut.end_ordinal_exclusive);
  return line.end <= countOf(cut.end_byte_offset);
}

/** Rollouts are filed by the local day on which they began, which their ids show to within a day. */
function findRollout(id: string, near: string): string | undefined {
  const folder = resolve(dirname(near));
  const root = folder.replace(DAY_FOLDER, "");
  const home = ["sessions", "archived_sessions"].includes(basename(root)) ? dirname(root) : undefined;
  const began = uuidTime(id);
  const days = began === undefined ? [] : [0, -1, 1].map((shift) => dayFolder(began + shift * DAY_MS));
  const folders = [
    folder,
    ...days.map((day) => join(home === undefined ? root : join(home, "sessions"), day)),
    ...(home === undefined ? [] : [join(home, "archived_sessions")]),
  ];
  for (const each of folders.filter((each) => existsSync(each))) {
    const name = readdirSync(each).find((name) => ROLLOUT_ID.exec(name)?.[1] === id);
    if (name !== undefined) return join(each, name);
  }
  return undefined;
}

function dayFolder(time: number): string {
  return new Date(time).toISOString().slice(0, 10).replaceAll("-", "/");
}

import { isRecord, type Json } from "../../base/json.ts";

/** The working, home and temporary folders are no difference between a recording and its replay. */

const TOKEN = "<folder>";
/** A path starts after no other part of a path or word. It may follow an escaped line break, or a file URL's scheme. */
const PATH_START = String.raw`(?:(?<![\w.~/-])|(?<=\\[nrt]|file:///?|%[0-9A-F]{2}))`;
const PATH_END = String.raw`(?![\w-]|\.\w)`;

export class Folders {
  /** `undefined` where the folders are the recorded ones. */
  readonly #anyFolder: RegExp | undefined;
  readonly #recordedWorking: RegExp | undefined;
  /** Today's working folder, by each spelling of the recorded one. */
  readonly #translations = new Map<string, string>();

  /** The working folder comes first in each list. */
  constructor(recorded: readonly string[] | undefined, today: readonly string[]) {
    if (!recorded || recorded.join("\n") === today.join("\n")) return;
    this.#anyFolder = patternOf(
      [...recorded, ...today].filter((folder) => depthOf(folder) > 0).flatMap(spellingsOf),
    );
    const [[from = ""], [to = ""]] = [recorded, today];
    // A name as short as /app is also a route, or the end of a URL.
    if (from === to || depthOf(from) < 2) return;
    const spellings = spellingsOf(to);
    for (const [index, spelling] of [...spellingsOf(from).entries()].reverse()) {
      this.#translations.set(spelling, spellings[index] ?? to);
    }
    this.#recordedWorking = patternOf([...this.#translations.keys()]);
  }

  get differ(): boolean {
    return this.#anyFolder !== undefined;
  }

  /** The text as it is compared. */
  readonly comparable = (text: string): string =>
    this.#anyFolder ? text.replace(this.#anyFolder, TOKEN) : text;

  comparableValue(value: Json): Json {
    if (!this.#anyFolder) return value;
    if (typeof value === "string") return this.comparable(value);
    if (Array.isArray(value)) return value.map((item) => this.comparableValue(item));
    if (!isRecord(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, field]) => [this.comparable(key), this.comparableValue(field)]),
    );
  }

  /** Recorded text as it is served, so that a path in it leads into today's working folder. */
  translate(text: string): string {
    if (!this.#recordedWorking) return text;
    return text.replace(this.#recordedWorking, (spelling) => this.#translations.get(spelling) ?? spelling);
  }
}

function spellingsOf(folder: string): string[] {
  const inJson = (text: string) => JSON.stringify(text).slice(1, -1);
  const withSlashes = folder.replaceAll("\\", "/");
  const inUrl = Buffer.from(withSlashes).toString();
  return [
    folder,
    inJson(folder),
    inJson(inJson(folder)),
    withSlashes,
    encodeURI(inUrl),
    encodeURIComponent(inUrl),
  ];
}

function depthOf(folder: string): number {
  return folder.split(/[\\/]/).filter((part) => part !== "" && !part.endsWith(":")).length;
}

/** The longest comes first, since one folder may lie inside another. */
function patternOf(spellings: string[]): RegExp | undefined {
  const escaped = [...new Set(spellings)].sort((a, b) => b.length - a.length).map(escapeRegExp);
  return escaped.length > 0 ? new RegExp(`${PATH_START}(?:${escaped.join("|")})${PATH_END}`, "g") : undefined;
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

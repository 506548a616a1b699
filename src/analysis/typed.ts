import { CSI, ESC, SEQUENCE, splitUnfinished, withoutAnswers } from "../tape/escapes.ts";
import type { StdinEvent } from "../tape/events.ts";
import type { Note, Placed } from "./types.ts";

type InputNote = Extract<Note, { type: "input" }>;

/** A note of piped input holds only its start. */
const MAX_LENGTH = 2000;
const KEYS = new RegExp(`${SEQUENCE}|[^]`, "gu");
/** What comes with keys and is none: the marks around a paste, focus, the mouse, and the release of a key. */
const NO_KEY = new RegExp(`^${CSI}(?:20[01]~|[IO]|<[\\d;]+[Mm]|[\\d:]*;\\d+:3[;\\d]*[~A-Za-z])$`);
/** A key as the kitty protocol sends it: its code, and one more than the sum of its modifiers. */
const KITTY_KEY = new RegExp(`^${CSI}(\\d+)[:\\d]*(?:;(\\d+)[:;\\d]*)?u$`);
const CTRL = 4;
const ARROW = new RegExp(`^${ESC}[[O][\\d;:]*([A-D])$`);
const NAMES: Record<string, string> = {
  A: "Up",
  B: "Down",
  C: "Right",
  D: "Left",
  "\r": "Enter",
  "\n": "Enter",
  "\t": "Tab",
  "\x7f": "Backspace",
  [ESC]: "Esc",
};

/** Gathers standard input into notes: one for each line that was typed, and one for what was piped in between steps. */
export class InputNotes {
  #open: InputNote | undefined;
  /** The start of a key whose end a later event holds. */
  #unfinished = "";

  /** Returns a note where this event begins one. Later events may add to it. */
  add({ text, base64, mode, held }: StdinEvent, place: Placed): InputNote | undefined {
    const stored = this.#unfinished + (text ?? (base64 ? "[binary]" : ""));
    const [input, unfinished] = mode && held ? splitUnfinished(stored) : [stored, ""];
    this.#unfinished = unfinished;
    const keys = mode
      ? (withoutAnswers(input).match(KEYS) ?? []).filter((key) => !NO_KEY.test(key))
      : [input];
    if (keys.join("") === "") return undefined;
    const continued = this.#open?.afterStep === place.afterStep ? this.#open : undefined;
    const note: InputNote = continued ?? { type: "input", isTyped: mode !== undefined, text: "", ...place };
    for (const key of keys)
      note.text = (mode ? withKey(note.text, key) : note.text + key).slice(0, MAX_LENGTH);
    this.#open = note.text.endsWith("[Enter]") ? undefined : note;
    return continued ? undefined : note;
  }
}

function withKey(line: string, sent: string): string {
  const [, code, modifiers = "1"] = KITTY_KEY.exec(sent) ?? [];
  const key = code ? String.fromCharCode(Number(code)) : sent;
  if ((Number(modifiers) - 1) & CTRL) return `${line}[Ctrl-${key.toUpperCase()}]`;
  if (key === "\x7f" && /[^\]]$/.test(line)) return line.replace(/.$/su, "");
  if (!/^\p{Cc}/u.test(key)) return line + key;
  const other =
    key.length > 1 ? `Esc ${key.slice(1)}` : `Ctrl-${String.fromCharCode(key.charCodeAt(0) + 64)}`;
  return `${line}[${NAMES[ARROW.exec(key)?.[1] ?? key] ?? other}]`;
}

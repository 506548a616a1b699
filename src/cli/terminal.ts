import { once } from "node:events";

const CODES = {
  bold: [1, 22],
  dim: [2, 22],
  red: [31, 39],
  green: [32, 39],
  yellow: [33, 39],
  blue: [34, 39],
  magenta: [35, 39],
  cyan: [36, 39],
} as const;

export type Colour = keyof typeof CODES;
export type Paint = Record<Colour, (text: string) => string>;

export function paintFor(stream: NodeJS.WriteStream): Paint {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  const wanted = FORCE_COLOR ? FORCE_COLOR !== "0" : stream.isTTY && TERM !== "dumb";
  const enabled = wanted && !NO_COLOR;
  const painters = Object.entries(CODES).map(([name, [on, off]]) => [
    name,
    (text: string) => (enabled ? `\x1b[${on}m${text}\x1b[${off}m` : text),
  ]);
  return Object.fromEntries(painters) as Paint;
}

/** Control characters other than line feed and tab, and the marks that reorder text. */
const ACTIVE_CHARACTERS = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
const ACTIVE_IN_JSON = /[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

/** Escapes the characters that a terminal would act on, so that an escape code shows as `\x1b`. */
export function inert(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE_CHARACTERS, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** Indented JSON, with escapes also for the active characters that `JSON.stringify` leaves as they are. */
export function inertJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(
    ACTIVE_IN_JSON,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Writes a line to stdout, and waits for a slow reader, so that memory stays bounded. */
export async function print(line = ""): Promise<void> {
  if (!process.stdout.write(`${line}\n`)) await once(process.stdout, "drain");
}

export function printJson(value: unknown): Promise<void> {
  return print(inertJson(value));
}

/** Retake's own messages go to stderr, so that stdout has only the program's output or the command's result. */
export function say(message: string): void {
  process.stderr.write(`${paintFor(process.stderr).dim("retake:")} ${inert(message)}\n`);
}

export function warn(message: string): void {
  process.stderr.write(`${paintFor(process.stderr).yellow("retake: warning:")} ${inert(message)}\n`);
}

export function sayError(message: string, hint?: string): void {
  process.stderr.write(`${paintFor(process.stderr).red("retake:")} ${inert(message)}\n`);
  if (hint) process.stderr.write(`${inert(hint)}\n`);
}

/** Reports a bug in Retake, with its stack. */
export function sayFault(error: unknown): void {
  const detail = error instanceof Error ? (error.stack ?? error.message) : String(error);
  sayError(detail, "This is a fault in Retake. Please report it with the lines above.");
}

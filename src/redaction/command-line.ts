import { dummyFor, REDACTED_PLACEHOLDER } from "./placeholders.ts";
import type { Scrubber } from "./scrubber.ts";
import type { Secrets } from "./secrets.ts";
import { substitute } from "./substitution.ts";

/** A command line in stored form. Its arguments are searched as one line, since a flag and its value are apart. */
export function storedCommand(command: readonly string[], scrubber: Scrubber): string[] {
  const search = (text: string, field?: string) =>
    scrubber.find(text, 0, text.length, { isJson: false, blobs: false, field });
  const flagBefore = (index: number) =>
    command[index - 1]?.startsWith("-") ? command[index - 1] : undefined;
  const inLine = search(command.join(" "));
  let offset = 0;
  return command.map((argument, index) => {
    const from = offset;
    offset += argument.length + 1;
    const own = search(argument, flagBefore(index));
    const fromLine = inLine
      .map((found) => ({ ...found, start: found.start - from, end: found.end - from }))
      .filter(({ start, end }) => start >= 0 && end <= argument.length);
    return substitute(argument, own.length > 0 ? own : fromLine);
  });
}

/** A stored command line as it can be run. What was taken out comes back from a variable, or else as a dummy. */
export function restoredCommand(stored: readonly string[], secrets: Secrets): string[] {
  return stored.map((argument) =>
    secrets.restore(argument).replace(REDACTED_PLACEHOLDER, (_all, name: string) => dummyFor(name)),
  );
}

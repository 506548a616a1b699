/** Finds the edges of words by character code, which is many times faster here than a regular expression. */

const IN_WORD = Uint8Array.from({ length: 128 }, (_, code) =>
  Number(/[\w-]/.test(String.fromCharCode(code))),
);

/** The start of the letters, digits, `_` and `-` before `at`, without an escape such as `\n`, and within `limit`. */
export function wordStart(text: string, at: number, limit: number): number {
  let start = at;
  while (start > 0 && at - start < limit && IN_WORD[text.charCodeAt(start - 1)]) start--;
  return text[start - 1] === "\\" && start < at ? start + 1 : start;
}

/** The words of at least `length` characters. Each covers a multiple of `length`, so most text is never read. */
export function longWords(text: string, length: number): { start: number; end: number }[] {
  const words: { start: number; end: number }[] = [];
  for (let probe = length - 1; probe < text.length; probe += length) {
    let end = probe;
    while (end < text.length && IN_WORD[text.charCodeAt(end)]) end++;
    if (end === probe) continue;
    const start = wordStart(text, probe, length);
    if (end - start >= length) words.push({ start, end });
    probe = end;
  }
  return words;
}

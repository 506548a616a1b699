/** The escape sequences that pass between a program and its terminal, as far as a tape's readers must know them. */

export const ESC = "\x1b";
export const CSI = `${ESC}\\[`;
const OSC = `${ESC}\\]`;
/** The rest of a control string, with its terminator. */
const STRING = `[^\x07${ESC}]*(?:\x07|${ESC}\\\\)`;

/** The source of a pattern for any one sequence. */
export const SEQUENCE = `${CSI}[0-?]*[ -/]*[@-~]|${ESC}[\\]P_^X]${STRING}|${ESC}[ -/]*[0-~]`;
const UNFINISHED = new RegExp(`${ESC}(?:\\[[0-?]*[ -/]*|[\\]P_^X][^\x07${ESC}]{0,4096}${ESC}?|[ -/]*)$`);

/** What a program may ask its terminal, and the answer that comes as input. A group tells questions of a kind apart. */
const EXCHANGES = Object.entries({
  cursor: [`${CSI}\\??6n`, `${CSI}\\??\\d+;\\d+(?:;\\d+)?R`],
  status: [`${CSI}5n`, `${CSI}0n`],
  theme: [`${CSI}\\?996n`, `${CSI}\\?997;\\dn`],
  attributes: [`${CSI}([>=]?)0?c`, `${CSI}(?:\\?|(>))[\\d;]*c`],
  version: [`${CSI}>0?q`, `${ESC}P>\\|${STRING}`],
  keyboard: [`${CSI}\\?u`, `${CSI}\\?\\d+u`],
  modifiers: [`${CSI}(?:>4;\\?|\\?4)m`, `${CSI}>4;\\d+m`],
  mode: [`${CSI}(\\??\\d+)\\$p`, `${CSI}(\\??\\d+);\\d+\\$y`],
  size: [`${CSI}1([4689])t`, `${CSI}([4689]);\\d+;\\d+t`],
  colour: [`${OSC}([\\d;]+);\\?${STRING}`, `${OSC}([\\d;]+);rgba?:${STRING}`],
  clipboard: [`${OSC}52;${STRING}`, `${OSC}52;${STRING}`],
  setting: [`${ESC}P([+$])q${STRING}`, `${ESC}P[01]([+$])r${STRING}`],
  graphics: [`${ESC}_G[^;${ESC}]*a=q${STRING}`, `${ESC}_G${STRING}`],
}).map(([kind, [query, answer]]) => ({
  kind,
  query: new RegExp(`^${query}`),
  answer: new RegExp(`^${answer}`),
}));

const SEQUENCES = new RegExp(SEQUENCE, "g");

export function replaceSequences(text: string, replace: (sequence: string) => string): string {
  return text.replace(SEQUENCES, replace);
}

/** A query and its answer have the same topic. Any other sequence has none. */
export function topicOf(sequence: string, side: "query" | "answer"): string | undefined {
  for (const exchange of EXCHANGES) {
    const match = exchange[side].exec(sequence);
    if (match) return `${exchange.kind} ${match[1] ?? ""}`;
  }
  return undefined;
}

/** The part of a terminal's input that a person typed. */
export function withoutAnswers(input: string): string {
  return replaceSequences(input, (sequence) => (topicOf(sequence, "answer") ? "" : sequence));
}

/** Splits off a sequence whose end has yet to come. */
export function splitUnfinished(text: string): [whole: string, unfinished: string] {
  const at = UNFINISHED.exec(text)?.index ?? text.length;
  return [text.slice(0, at), text.slice(at)];
}

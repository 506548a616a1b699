import { type Colour, inert, type Paint, paintFor, print } from "../terminal.ts";
import { truncate, widthOf, wrap } from "./width.ts";

/** Text, with its colour if it has one. `false` is left out, so that spans can be conditional. */
export type Span = string | [text: string, colour: Colour] | false;

const MIN_WIDTH = 30;
/** Figures are aligned at this column at most, to keep them near their line's text. */
const FIGURES_EDGE = 110;
const BATCH_CHARACTERS = 32_768;

/** Lays out lines for a terminal. Control characters are escaped in all text that passes through. */
export class Screen {
  /** Infinite in a pipe, where nothing is cut or wrapped unless `COLUMNS` is set. */
  readonly width: number;
  readonly #paint: Paint;

  constructor(stream: NodeJS.WriteStream = process.stdout) {
    const columns = (stream.isTTY && stream.columns) || Number(process.env.COLUMNS);
    this.width = columns > 0 ? Math.max(Math.floor(columns), MIN_WIDTH) : Number.POSITIVE_INFINITY;
    this.#paint = paintFor(stream);
  }

  /** One line, truncated to fit. `figures` are dimmed and aligned at the right edge, if there is room. */
  line(spans: Span[], figures = ""): string {
    const right = this.width - widthOf(figures) < MIN_WIDTH ? "" : oneLine(figures);
    const room = right === "" ? this.width : this.width - widthOf(right) - 2;
    // Measuring is slow, and a line in a pipe may be megabytes long.
    const isMeasured = room !== Number.POSITIVE_INFINITY || right !== "";
    let [line, used] = ["", 0];
    for (const [text, colour] of spans.filter((span) => span !== false).map(parts)) {
      const whole = oneLine(text);
      const shown = truncate(whole, room - used);
      line += colour && shown !== "" ? this.#paint[colour](shown) : shown;
      if (isMeasured) used += widthOf(shown);
      if (shown !== whole) break;
    }
    if (right === "") return line.trimEnd();
    const gap = Math.min(this.width, FIGURES_EDGE) - used - widthOf(right);
    return line + " ".repeat(Math.max(gap, 2)) + this.#paint.dim(right);
  }

  /** All of a text, wrapped. `lead` starts its first line, and the others are indented to match. */
  *block(lead: Span[], span: Exclude<Span, false>, { repeatLead = false } = {}): Generator<string> {
    const [text, colour] = parts(span);
    const leadWidth = widthOf(lead.map((one) => (one === false ? "" : oneLine(parts(one)[0]))).join(""));
    let start = lead;
    for (const line of inert(text).replaceAll("\t", "  ").split("\n")) {
      for (const piece of wrap(line, this.width - leadWidth)) {
        yield this.line([...start, colour ? [piece, colour] : piece]);
        if (!repeatLead) start = [" ".repeat(leadWidth)];
      }
    }
  }
}

/** Prints in batches, because one write for each line would take longer than building the lines. */
export async function printLines(lines: Iterable<string>): Promise<void> {
  let batch: string | undefined;
  for (const line of lines) {
    batch = batch === undefined ? line : `${batch}\n${line}`;
    if (batch.length < BATCH_CHARACTERS) continue;
    await print(batch);
    batch = undefined;
  }
  if (batch !== undefined) await print(batch);
}

export function oneLine(text: string): string {
  return inert(text).replace(/[\n\t]/g, " ");
}

export function parts(span: Exclude<Span, false>): [text: string, colour?: Colour] {
  return typeof span === "string" ? [span] : span;
}

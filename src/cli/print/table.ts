import { oneLine, parts, type Screen, type Span } from "./screen.ts";
import { truncate, widthOf } from "./width.ts";

export interface Column {
  title: string;
  alignRight?: boolean;
  /** This column is narrowed when the table is too wide. */
  shrinks?: boolean;
}

type Cell = Exclude<Span, false>;

const GAP = "  ";
const MIN_SHRUNK_WIDTH = 8;

export function table(screen: Screen, columns: Column[], rows: Cell[][]): string[] {
  const all = [columns.map(({ title }): Cell => [title, "dim"]), ...rows];
  const widths = columns.map((_, index) =>
    all.reduce((widest, row) => Math.max(widest, widthOf(oneLine(parts(row[index] ?? "")[0]))), 0),
  );
  let excess = widths.reduce((sum, width) => sum + width + GAP.length, -GAP.length) - screen.width;
  columns.forEach(({ shrinks }, index) => {
    const width = widths[index] ?? 0;
    const given = shrinks ? Math.max(0, Math.min(excess, width - MIN_SHRUNK_WIDTH)) : 0;
    widths[index] = width - given;
    excess -= given;
  });

  return all.map((row) =>
    screen.line(
      columns.flatMap(({ alignRight }, index): Span[] => {
        const width = widths[index] ?? 0;
        const [text, colour] = parts(row[index] ?? "");
        const shown = truncate(oneLine(text), width);
        const padding = " ".repeat(width - widthOf(shown));
        const cell: Span = colour ? [shown, colour] : shown;
        return [index > 0 && GAP, ...(alignRight ? [padding, cell] : [cell, padding])];
      }),
    ),
  );
}

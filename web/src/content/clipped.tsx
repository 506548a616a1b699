import { type ReactNode, use } from "react";
import { count, plural } from "../../../src/base/format.ts";
import { useVisitState } from "../lib/visit-state.ts";
import { endOfMatches, Marked, Sought } from "./matches.tsx";

const CHARACTERS_PER_LINE = 110;
/** Rendering more than this at once would stall the page. */
const CHARACTERS_PER_CLICK = 200_000;

interface Props {
  text: string;
  lines: number;
  children(shown: string): ReactNode;
}

/** The start of a long text, and a button that says how much more there is. */
export function Clipped({ text, lines, children }: Props) {
  const [clicks, setClicks] = useVisitState(`clicks ${text.length} ${text.slice(0, 100)}`, 0);
  const matchesEnd = endOfMatches(text, use(Sought));
  const start = Math.max(lengthOfLines(text, lines), matchesEnd && matchesEnd + CHARACTERS_PER_LINE);
  // Text that is only slightly too long is shown whole.
  if (Math.max(start, lengthOfLines(text, Math.ceil(lines * 1.4))) >= text.length) return children(text);

  const length = clicks === 0 ? start : start + clicks * CHARACTERS_PER_CLICK;
  const isWhole = length >= text.length;
  return (
    <>
      {children(text.slice(0, length))}
      <button type="button" className="more" onClick={() => setClicks(isWhole ? 0 : clicks + 1)}>
        {isWhole ? "Show less" : `Show more (${sizeOf(text.slice(length))})`}
      </button>
    </>
  );
}

/** Text exactly as it was recorded. */
export function PlainText({ text, lines }: Omit<Props, "children">) {
  return (
    <Clipped text={text} lines={lines}>
      {(shown) => (
        <div className="lines plain-text">
          <Marked text={shown} />
        </div>
      )}
    </Clipped>
  );
}

/** The offset at which the text fills that many lines of the pane, counting wrapped lines. */
function lengthOfLines(text: string, lines: number): number {
  let end = 0;
  for (let line = 0; line < lines && end < text.length; line++) {
    const lineBreak = text.slice(end, end + CHARACTERS_PER_LINE).indexOf("\n");
    end += lineBreak < 0 ? CHARACTERS_PER_LINE : lineBreak + 1;
  }
  return end;
}

function sizeOf(text: string): string {
  const lines = text.split("\n").length;
  const isOrdinary = text.length / lines < CHARACTERS_PER_LINE * 2;
  return isOrdinary ? plural(lines, "line") : `${count(text.length)} characters`;
}

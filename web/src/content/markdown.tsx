import type { Nodes } from "mdast";
import { Fragment, memo, type ReactNode } from "react";
import remarkGfm from "remark-gfm";
import remarkParse from "remark-parse";
import { unified } from "unified";
import { Boundary } from "../ui/boundary.tsx";
import { Clipped } from "./clipped.tsx";
import { highlighted } from "./code.tsx";
import { Marked, useHasMatch } from "./matches.tsx";

/**
 * A reply's Markdown is styled in place, as an editor does it, and not converted. Every character stays, because
 * what looks like syntax may be `__init__`, a glob or a line of a diff.
 */

/** Longer text is shown plain, because parsing takes more than linear time on some inputs. */
const MAX_PARSED = 30_000;
const WEB_ADDRESS = /^https?:\/\//i;

const parser = unified().use(remarkParse).use(remarkGfm, { singleTilde: false });

export function Prose({ text, lines }: { text: string; lines: number }) {
  return (
    <Clipped text={text} lines={lines}>
      {(shown) => (
        <div className="markdown lines">
          <Boundary fallback={() => shown}>
            <Markdown text={shown} />
          </Boundary>
        </div>
      )}
    </Clipped>
  );
}

const Markdown = memo(function Markdown({ text }: { text: string }) {
  // The parser's offsets do not count a byte-order mark.
  const isPlain = useHasMatch(text) || text.length > MAX_PARSED || text.startsWith("\ufeff");
  return isPlain ? <Marked text={text} /> : inside(parser.parse(text), text, [0, text.length]);
});

export function OutsideLink({ href, children }: { href: string | undefined; children: ReactNode }) {
  if (!href || !WEB_ADDRESS.test(href)) return <span title={href}>{children}</span>;
  return (
    <a className="link" href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

type Range = [start: number, end: number];

/** The source in `range`: the node's children, and its own syntax between them. */
function inside(node: Nodes, source: string, [start, end]: Range): ReactNode {
  if (!("children" in node)) return source.slice(start, end);
  const pieces: ReactNode[] = [];
  let at = start;
  function addSyntax(until: number) {
    if (until > at)
      pieces.push(
        <span key={at} className="syntax">
          {source.slice(at, until)}
        </span>,
      );
  }
  for (const child of node.children) {
    const [from, to] = [child.position?.start.offset, child.position?.end.offset];
    if (from === undefined || to === undefined || from < at || to > end || from === to) continue;
    addSyntax(from);
    pieces.push(<Fragment key={from}>{styled(child, source, [from, to])}</Fragment>);
    at = to;
  }
  addSyntax(end);
  return pieces;
}

/** Images are not fetched: a request would reveal the reader to the URL's owner, and could leak data. */
function styled(node: Nodes, source: string, range: Range): ReactNode {
  const content = inside(node, source, range);
  // Underscores in a reply are far more often part of a name.
  const hasStars = source[range[0]] === "*";
  switch (node.type) {
    case "heading":
      return <strong>{content}</strong>;
    case "strong":
      return hasStars ? <strong>{content}</strong> : source.slice(...range);
    case "emphasis":
      return hasStars ? <em>{content}</em> : source.slice(...range);
    case "inlineCode":
      return <code>{content}</code>;
    case "code":
      return <CodeBlock text={source.slice(...range)} language={node.lang} />;
    case "table":
      return <span className="mono">{content}</span>;
    case "link":
    case "image":
      return <OutsideLink href={node.url}>{content}</OutsideLink>;
    default:
      return content;
  }
}

function CodeBlock({ text, language }: { text: string; language: string | null | undefined }) {
  const opening = /^(```|~~~).*\n/.exec(text)?.[0] ?? "";
  const closing = (opening && /(```+|~~~+)$/.exec(text.slice(opening.length))?.[0]) || "";
  return (
    <span className="code mono">
      <span className="syntax">{opening}</span>
      {highlighted(text.slice(opening.length, text.length - closing.length), language)}
      <span className="syntax">{closing}</span>
    </span>
  );
}

import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Boundary } from "../ui/boundary.tsx";
import { Clipped } from "./clipped.tsx";
import { Code } from "./code.tsx";

/** Longer text is shown plain, because parsing takes more than linear time on some inputs. */
const MAX_PARSED = 30_000;
const WEB_ADDRESS = /^https?:\/\//i;

interface MarkdownNode {
  type: string;
  value?: string | undefined;
  children?: MarkdownNode[];
}

const Heading = ({ children }: { children?: ReactNode }) => <p className="heading">{children}</p>;

const COMPONENTS: Components = {
  a: ({ href, children }) => <OutsideLink href={href}>{children}</OutsideLink>,
  // Images are not fetched: a request would reveal the reader to the URL's owner, and could leak data.
  img: ({ src, alt }) => <OutsideLink href={String(src)}>[image: {alt || String(src)}]</OutsideLink>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  pre({ node }) {
    const code = node?.children[0];
    if (code?.type !== "element") return null;
    const text = code.children.map((child) => (child.type === "text" ? child.value : "")).join("");
    const language = /language-(\S+)/.exec(String(code.properties.className))?.[1];
    return <Code text={text.trimEnd()} language={language} />;
  },
  ...Object.fromEntries(["h1", "h2", "h3", "h4", "h5", "h6"].map((tag) => [tag, Heading])),
};

export function Prose({ text, lines }: { text: string; lines: number }) {
  return (
    <Clipped text={text} lines={lines}>
      {(shown) => <Markdown text={shown} />}
    </Clipped>
  );
}

const Markdown = memo(function Markdown({ text }: { text: string }) {
  const plain = () => <div className="lines">{text}</div>;
  if (text.length > MAX_PARSED) return plain();
  return (
    <Boundary fallback={plain}>
      <div className="markdown">
        <ReactMarkdown remarkPlugins={[remarkGfm, () => keepAsWritten]} components={COMPONENTS}>
          {text}
        </ReactMarkdown>
      </div>
    </Boundary>
  );
});

export function OutsideLink({ href, children }: { href: string | undefined; children: ReactNode }) {
  if (!href || !WEB_ADDRESS.test(href)) return <span title={href}>{children}</span>;
  return (
    <a className="link" href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

/** Keeps HTML tags and single line breaks visible, because they are meaningful in a prompt. */
function keepAsWritten(parent: MarkdownNode): void {
  if (!parent.children) return;
  const holdsBlocks = ["root", "blockquote", "listItem"].includes(parent.type);
  parent.children = parent.children.flatMap((node) => {
    keepAsWritten(node);
    if (node.type !== "html" && node.type !== "text") return node;
    const lines = (node.value ?? "")
      .split("\n")
      .flatMap((value) => [{ type: "break" }, { type: "text", value }]);
    return holdsBlocks ? { type: "paragraph", children: lines.slice(1) } : lines.slice(1);
  });
}

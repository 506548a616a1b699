import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import bash from "highlight.js/lib/languages/bash";
import diff from "highlight.js/lib/languages/diff";
import go from "highlight.js/lib/languages/go";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import { memo, type ReactNode } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";
import { Clipped } from "./clipped.tsx";
import { Marked, useHasMatch } from "./matches.tsx";

const MAX_HIGHLIGHTED = 40_000;

const lowlight = createLowlight({ bash, diff, go, json, python, rust, sql, typescript, xml, yaml });
lowlight.registerAlias({ typescript: ["javascript", "js", "jsx", "mjs"], bash: ["shell", "console"] });

/** Highlighting yields elements and text, never HTML. */
export function highlighted(text: string, language: string | null | undefined): ReactNode {
  const canHighlight = language && lowlight.registered(language) && text.length <= MAX_HIGHLIGHTED;
  return canHighlight ? toJsxRuntime(lowlight.highlight(language, text), { Fragment, jsx, jsxs }) : text;
}

export const Code = memo(function Code({ text, language }: { text: string; language?: string | undefined }) {
  return (
    <pre className="code">{useHasMatch(text) ? <Marked text={text} /> : highlighted(text, language)}</pre>
  );
});

export function LongCode({
  text,
  language,
  lines = 40,
}: {
  text: string;
  language?: string | undefined;
  lines?: number;
}) {
  return (
    <Clipped text={text} lines={lines}>
      {(shown) => <Code text={shown} language={language} />}
    </Clipped>
  );
}

export interface JunitCase {
  name: string;
  durationMs: number;
  /** A `failure` is a test that ran and did not pass. An `error` is one that could not be run. */
  problem?: { kind: "failure" | "error"; type: string; message: string; detail: string } | undefined;
  stderr?: string | undefined;
}

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** Characters that XML 1.0 forbids even as references, and the remaining control characters. */
const UNWRITABLE = /[^\P{Cc}\t\n\r]|\p{Cs}|[\ufffe\uffff]/gu;

export function junitXml(suite: string, cases: readonly JunitCase[]): string {
  const counted = (kind: string) => cases.filter(({ problem }) => problem?.kind === kind).length;
  const totals = attributes({
    name: suite,
    tests: cases.length,
    failures: counted("failure"),
    errors: counted("error"),
    time: seconds(cases.reduce((sum, { durationMs }) => sum + durationMs, 0)),
  });
  const lines = [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite ${totals}>`,
    ...cases.flatMap((one) => caseLines(suite, one)),
    "  </testsuite>",
    "</testsuites>",
  ];
  return `${lines.join("\n")}\n`;
}

function caseLines(suite: string, { name, durationMs, problem, stderr }: JunitCase): string[] {
  const opening = `    <testcase ${attributes({ classname: suite, name, time: seconds(durationMs) })}`;
  if (!problem) return [`${opening}/>`];
  const { kind, type, message, detail } = problem;
  return [
    `${opening}>`,
    `      <${kind} ${attributes({ type, message })}>${escaped(detail)}</${kind}>`,
    ...(stderr ? [`      <system-err>${escaped(stderr)}</system-err>`] : []),
    "    </testcase>",
  ];
}

function attributes(fields: Record<string, string | number>): string {
  return Object.entries(fields)
    .map(([name, value]) => `${name}="${escaped(String(value)).replaceAll("\n", "&#10;")}"`)
    .join(" ");
}

function escaped(text: string): string {
  return text
    .replace(/[&<>"]/g, (character) => ENTITIES[character] ?? character)
    .replace(UNWRITABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function seconds(ms: number): string {
  return (ms / 1000).toFixed(3);
}

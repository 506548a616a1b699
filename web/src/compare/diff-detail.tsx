import type { Difference } from "../../../src/analysis/types.ts";
import type { DiffLine } from "../../../src/server/api-types.ts";
import { comparable, TextDiff } from "../content/text-diff.tsx";
import { capitalised } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { Link } from "../lib/router.tsx";
import { Empty, Problem, ScrollPane, Section } from "../ui/display.tsx";

const FIELD_NAMES: Record<string, string> = {
  args: "arguments",
  text: "reply",
  toolCalls: "tool calls",
  httpStatus: "HTTP status",
  exitCode: "exit code",
};

export function fieldName(field: string): string {
  return FIELD_NAMES[field] ?? field;
}

interface Props {
  a: string;
  b: string;
  line: DiffLine;
  lines: DiffLine[];
}

export function DiffDetail({ a, b, line, lines }: Props) {
  const index = line.difference?.index;
  const { data, error } = useApi<Difference>(index === undefined ? undefined : `/diffs/${a}/${b}/${index}`, {
    keepPrevious: true,
  });
  return (
    <ScrollPane
      key={index}
      name={`difference ${index}`}
      className="detail-body diff-detail"
      aria-label="What differs"
    >
      {error && <Problem error={error} />}
      {index === undefined && !line.carried && (
        <Empty title="This step is the same in both runs">
          <Link className="link" to={`/runs/${a}?step=${line.a}`}>
            Open step {line.a}
          </Link>
        </Empty>
      )}
      {data?.changes.map(({ field, a: before, b: after }, place) => (
        <Section key={place} title={capitalised(fieldName(field))}>
          <TextDiff sideBySide a={comparable(before)} b={comparable(after)} />
        </Section>
      ))}
      {line.carried?.map(({ index: reported, field }) => (
        <Carried
          key={field}
          source={`/diffs/${a}/${b}/${reported}`}
          field={field}
          since={lines.find(({ difference }) => difference?.index === reported)?.a}
        />
      ))}
    </ScrollPane>
  );
}

/** A difference in what the model was set up with, which began at an earlier step. */
function Carried({
  source,
  field,
  since,
}: {
  source: string;
  field: string;
  since: number | null | undefined;
}) {
  const change = useApi<Difference>(source).data?.changes.find((one) => one.field === field);
  if (!change) return null;
  return (
    <Section title={capitalised(fieldName(field))} aside={`differs as at step ${since}`}>
      <TextDiff sideBySide a={comparable(change.a)} b={comparable(change.b)} />
    </Section>
  );
}

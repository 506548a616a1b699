import { type Section as StepSection, sectionsOf } from "../../../src/analysis/step-kinds.ts";
import type { StepView } from "../../../src/analysis/types.ts";
import type { Json } from "../../../src/base/json.ts";
import type { StepDetail } from "../../../src/server/api-types.ts";
import { comparable } from "../content/text-diff.tsx";
import { Value } from "../content/value.tsx";
import { CopyButton } from "../ui/controls.tsx";
import { Section } from "../ui/display.tsx";
import { ChangedFiles } from "./files.tsx";
import { StepLink } from "./notes.tsx";
import { RawView } from "./raw-view.tsx";
import { TrafficView } from "./traffic-view.tsx";
import type { TreeRow } from "./tree.ts";

interface Props {
  run: string;
  detail: StepDetail;
  rows: readonly TreeRow[];
  isLive: boolean;
}

/** The detail of any step but a model call, in the sections that the table of step kinds gives it. */
export function StepSections({ run, detail, rows, isLive }: Props) {
  const { step } = detail;
  return (
    <>
      <AskedBy step={step} rows={rows} />
      {step.inferred && (
        <p className="soft">
          This call was not captured. It is known from a reply and the request that carried its result, and
          its time is the gap between them. A replay runs the tool again, contained, and this result stands.
        </p>
      )}
      {sectionsOf(step).map((section, index) => (
        <SectionView key={index} {...{ section, run, detail }} />
      ))}
      {step.status === "open" && (
        <p className="soft">
          {isLive ? "Running…" : "The run ended before this call did. It may have had its effect."}
        </p>
      )}
    </>
  );
}

function SectionView({ section, run, detail }: { section: StepSection } & Pick<Props, "run" | "detail">) {
  const { n, injected, startMs } = detail.step;
  switch (section.type) {
    case "value": {
      const { title, value, isResult } = section;
      return (
        <Payload
          title={isResult && injected && detail.step.kind !== "db" ? `${title}, as edited` : title}
          value={value}
          lines={isResult ? 60 : 20}
        />
      );
    }
    case "list":
      return <Payload title={section.title} value={section.values} lines={30} />;
    case "traffic":
      return <TrafficView traffic={section.traffic} startMs={startMs} />;
    case "files":
      return (
        <Section title="Files">
          <ChangedFiles run={run} step={n} files={section.files} />
        </Section>
      );
    case "exchange":
      return <RawView run={run} detail={detail} />;
    // The step's notes show its verdicts, and the transcript shows a reply.
    case "verdicts":
    case "reply":
      return null;
  }
}

function AskedBy({ step, rows }: { step: StepView; rows: readonly TreeRow[] }) {
  const isSibling = ({ step: other }: TreeRow) => other.kind === "model" && other.parent === step.parent;
  const before = rows.findLast((row) => isSibling(row) && row.step.n < step.n)?.step;
  if (!("name" in step && before?.calls?.includes(step.name))) return null;
  return (
    <p className="soft">
      The model asked for this at <StepLink n={before.n} />
      {before.output && `, saying “${before.output}”`}
    </p>
  );
}

function Payload({ title, value, lines }: { title: string; value: Json; lines: number }) {
  return (
    <Section
      title={title}
      aside={<CopyButton label={`Copy: ${title}`} text={() => comparable(value) ?? ""} />}
    >
      <div className="card">
        <Value value={value} lines={lines} />
      </div>
    </Section>
  );
}

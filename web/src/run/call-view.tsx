import type { CallStep } from "../../../src/analysis/types.ts";
import type { Json } from "../../../src/base/json.ts";
import { comparable } from "../content/text-diff.tsx";
import { Value } from "../content/value.tsx";
import { CopyButton } from "../ui/controls.tsx";
import { Section } from "../ui/display.tsx";
import { StepLink } from "./notes.tsx";
import { plainLine } from "./step-parts.tsx";
import type { TreeRow } from "./tree.ts";

interface Props {
  step: CallStep;
  rows: readonly TreeRow[];
  isLive: boolean;
}

/** A tool or effect: why it was called, with what, and what came back. */
export function CallView({ step, rows, isLive }: Props) {
  const isSibling = ({ step: other }: TreeRow) => other.kind === "model" && other.parent === step.parent;
  const before = rows.findLast((row) => isSibling(row) && row.step.n < step.n)?.step;
  const askedBy = before?.calls?.includes(step.name) ? before : undefined;
  return (
    <>
      {askedBy && (
        <p className="soft">
          The model asked for this at <StepLink n={askedBy.n} />
          {askedBy.output && `, saying “${plainLine(askedBy.output)}”`}
        </p>
      )}
      <Payload title="Arguments" value={step.args} lines={20} />
      <Payload title="Yielded" value={step.yielded} lines={30} />
      <Payload title={step.injected ? "Result, as edited" : "Result"} value={step.result} lines={60} />
      {step.status === "open" && (
        <p className="soft">
          {isLive ? "Running…" : "The run ended before this call did. It may have had its effect."}
        </p>
      )}
    </>
  );
}

function Payload({ title, value, lines }: { title: string; value: Json | undefined; lines: number }) {
  if (value === undefined) return null;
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

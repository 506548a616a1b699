import {
  ArrowDownUp,
  Box,
  CircleAlert,
  CircleDashed,
  CircleSlash,
  Globe,
  MessageSquare,
  Wrench,
} from "lucide-react";
import type { StepRow } from "../../../src/server/api-types.ts";
import { Badge } from "../ui/display.tsx";
import { plainArguments } from "./plain-arguments.ts";
import { toneOf } from "./tree.ts";

const MAX_GUIDES = 8;
/** Any other kind has a box, with its name beside it. */
const BY_KIND = new Map(
  Object.entries({ model: MessageSquare, tool: Wrench, http: Globe, websocket: ArrowDownUp }),
);
const BY_STATUS = {
  ok: undefined,
  error: CircleAlert,
  aborted: CircleSlash,
  open: CircleDashed,
  unknown: undefined,
};

/** The number, then a guide line for each step that encloses this one. */
export function StepNumber({ n, digits, depth }: { n: number | undefined; digits: number; depth: number }) {
  return (
    <>
      <span className="step-number figure" style={{ width: `${digits}ch` }}>
        {n}
      </span>
      {Array.from({ length: Math.min(depth, MAX_GUIDES) }, (_, level) => (
        <span key={level} className="step-guide" />
      ))}
    </>
  );
}

export function StepIcon({ step }: { step: Pick<StepRow, "kind" | "status"> }) {
  const Icon = BY_STATUS[step.status] ?? BY_KIND.get(step.kind) ?? Box;
  return (
    <Icon className="toned" data-tone={toneOf(step)} role="img" aria-label={`${step.kind}, ${step.status}`} />
  );
}

/** The name of a kind that has no icon of its own. */
export function StepKindTag({ kind }: Pick<StepRow, "kind">) {
  return !BY_KIND.has(kind) && <Badge>{kind}</Badge>;
}

/** A one-line preview of a step's input or output. */
export function StepPreview({
  step: { kind, status, input, output, calls = [], error, httpStatus },
}: {
  step: StepRow;
}) {
  if (error)
    return (
      <span className="step-preview clip toned" data-tone="bad">
        {error.message || error.name}
      </span>
    );
  if (kind !== "model")
    return (
      <span className="step-preview clip soft">
        {plainArguments(input) || plainArguments(output) || httpStatus}
      </span>
    );
  if (output !== "") return <span className="step-preview clip">{output}</span>;
  const placeholder = status === "open" ? "…" : "No text";
  return (
    <span className="step-preview clip soft">{calls.length > 0 ? `→ ${calls.join(", ")}` : placeholder}</span>
  );
}

import { canonicalJson } from "../../base/json.ts";
import type { ToolTrace, TracedCall } from "./tool-trace.ts";

export type TraceStatus = "PASSED" | "REGRESSION" | "TOOLS_CHANGED" | "TOOLS_REORDERED" | "OUTPUT_DRIFT";

export interface TraceChange {
  path: string;
  from: unknown;
  to: unknown;
}

export interface TraceComparison {
  status: TraceStatus;
  changes: TraceChange[];
}

/** The most serious way in which `current` differs from `baseline`. The order of keys is ignored. */
export function compareTraces(baseline: ToolTrace, current: ToolTrace): TraceComparison {
  const names = ({ tools }: ToolTrace) => tools.map(({ name }) => name);
  const inEachCall = (field: keyof TracedCall) =>
    current.tools.flatMap((call, index) =>
      change(`tools[${index}].${field}`, baseline.tools[index]?.[field], call[field]),
    );
  const hadToolError = baseline.tools.some(({ error }) => error);

  const bySeverity: [TraceStatus, TraceChange[]][] = [
    [
      "REGRESSION",
      [
        ...(baseline.error ? [] : change("error", null, current.error)),
        ...(hadToolError ? [] : inEachCall("error")),
      ],
    ],
    ["TOOLS_CHANGED", change("tools[].name", names(baseline).sort(), names(current).sort())],
    ["TOOLS_REORDERED", change("tools[].order", names(baseline), names(current))],
    ["TOOLS_CHANGED", inEachCall("args")],
    [
      "OUTPUT_DRIFT",
      [
        ...inEachCall("result_hash"),
        ...change("output", baseline.output, current.output),
        ...change("model", baseline.model, current.model),
      ],
    ],
  ];
  const [status, changes] = bySeverity.find(([, found]) => found.length > 0) ?? ["PASSED", []];
  return { status, changes };
}

function change(path: string, from: unknown = null, to: unknown = null): TraceChange[] {
  return canonicalJson(from) === canonicalJson(to) ? [] : [{ path, from, to }];
}

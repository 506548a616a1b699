import { Crosshair } from "lucide-react";
import type { BlameView } from "../../../src/analysis/paged-outline.ts";
import { percent, plural } from "../../../src/base/format.ts";
import { Note, Section, WithCode } from "../ui/display.tsx";
import { StepLink } from "./notes.tsx";

type Probe = BlameView["probes"][number];

/** Shown on the step that was blamed, and on each step that was tried. */
export function BlameNote({ blame, n }: { blame: BlameView | null; n: number }) {
  const probe = blame?.probes.find(({ step }) => step === n);
  const evidence =
    probe &&
    `${probe.passes} of ${plural(probe.trials, "fork")} from here passed the check (${intervalOf(probe)}).`;
  if (blame?.step === n) {
    return (
      <Note icon={Crosshair} tone="bad" title={<WithCode text={blame.message} />}>
        {evidence}
      </Note>
    );
  }
  return evidence && <Note icon={Crosshair} tone="other" title={evidence} />;
}

export function BlameSection({ blame }: { blame: BlameView | null }) {
  if (!blame) return null;
  return (
    <Section title="Blame" aside={<code className="clip">{blame.check}</code>}>
      <Note
        icon={Crosshair}
        tone={blame.step === null ? "other" : "bad"}
        title={<WithCode text={blame.message} />}
      />
      <table className="table probes">
        <thead>
          <tr>
            <th>Forked at</th>
            <th>Passed</th>
            <th colSpan={2}>Likely pass rate</th>
          </tr>
        </thead>
        <tbody>
          {blame.probes
            .toSorted((a, b) => a.step - b.step)
            .map((probe) => (
              <tr key={probe.step}>
                <td>
                  <StepLink n={probe.step} />
                </td>
                <td>
                  {probe.passes} of {probe.trials}
                </td>
                <td>{intervalOf(probe)}</td>
                <td>
                  <div className="interval" data-tone={probe.passes > 0 ? "good" : "bad"}>
                    <div
                      style={{
                        marginLeft: percent(probe.interval[0]),
                        marginRight: percent(1 - probe.interval[1]),
                      }}
                    />
                  </div>
                </td>
              </tr>
            ))}
        </tbody>
      </table>
    </Section>
  );
}

function intervalOf({ interval: [low, high] }: Probe): string {
  return `${percent(low)} to ${percent(high)}`;
}

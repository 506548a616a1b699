import { Files, Info, Keyboard, Shield, ShieldX, Split, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { ExplicitDecision, Note as RunNote, Verdict } from "../../../src/analysis/types.ts";
import { count } from "../../../src/base/format.ts";
import type { Json } from "../../../src/base/json.ts";
import { Marked } from "../content/matches.tsx";
import { isEmpty, Value } from "../content/value.tsx";
import { capitalised } from "../lib/format.ts";
import { setParams } from "../lib/router.tsx";
import { Badge, Note } from "../ui/display.tsx";
import { FileList } from "./file-list.tsx";

const VERDICTS: Record<Verdict["action"], string> = {
  continue: "allowed",
  skip: "skipped",
  terminate: "ended the run at",
  error: "threw on",
};

export function StepLink({ n, children }: { n: number; children?: ReactNode }) {
  return (
    <button type="button" className="link" onClick={() => setParams({ step: n })}>
      {children ?? `step ${count(n)}`}
    </button>
  );
}

/** `where` follows the title, in lists that cover the whole run. */
export function NoteView({ note, where }: { note: RunNote; where?: ReactNode }) {
  const titled = (title: ReactNode) => (
    <>
      {title} {where}
    </>
  );
  switch (note.type) {
    case "verdict": {
      const isAllowed = note.action === "continue";
      const title = (
        <>
          Hook <code>{note.hook}</code> {VERDICTS[note.action]} <code>{note.call.name}</code>
        </>
      );
      return (
        <Note icon={isAllowed ? Shield : ShieldX} tone={isAllowed ? "other" : "bad"} title={titled(title)}>
          <Marked text={note.reason ?? ""} />
          {note.step === null && <Details value={note.call.args} />}
        </Note>
      );
    }
    case "decision":
      return (
        <Note icon={Split} tone="accent" title={titled(`Decided: ${note.chosen}`)}>
          <Decision {...note} />
        </Note>
      );
    case "notice":
      return (
        <Note icon={Info} tone="other" title={titled(inWords(note.name))}>
          <Details value={note.detail} />
        </Note>
      );
    case "envelope": {
      const { kind, ...fields } = note.envelope.event;
      return (
        <Note icon={Info} tone="other" title={titled(inWords(kind))}>
          <Details value={fields} />
        </Note>
      );
    }
    case "input":
      return (
        <Note icon={Keyboard} tone="other" title={titled(note.isTyped ? "Typed" : "Standard input")}>
          <p className="lines">
            <Marked text={note.text} />
          </p>
        </Note>
      );
    case "uncaptured":
      return (
        <Note icon={TriangleAlert} tone="warn" title={titled(`Not recorded: ${note.what}`)}>
          <code>{note.target}</code>
        </Note>
      );
    case "files":
      return (
        <Note icon={Files} tone="other" title={titled("Files changed outside any step")}>
          <FileList files={note.files} />
        </Note>
      );
    case "gap":
      return (
        <Note icon={TriangleAlert} tone="warn" title={titled("The recording has a gap")}>
          {note.reason}
        </Note>
      );
  }
}

function Decision({ options, chosen, choseListedOption, rationale, outcome, meta }: ExplicitDecision) {
  return (
    <>
      <p className="lines">
        <Marked text={rationale} />
      </p>
      <p className="soft">
        Options: {options.join(", ") || "none"}{" "}
        {!choseListedOption && (
          <Badge tone="warn" title={chosen}>
            chose none of them
          </Badge>
        )}
      </p>
      {outcome !== null && <p className="soft">Outcome: {outcome}</p>}
      <Details value={meta} />
    </>
  );
}

function Details({ value }: { value: Json }) {
  return isEmpty(value) ? null : <Value value={value} lines={4} />;
}

function inWords(name: string): string {
  return capitalised(name.replaceAll("_", " "));
}

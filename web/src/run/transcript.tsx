import { Info } from "lucide-react";
import { Fragment, useLayoutEffect, useRef } from "react";
import { replyParts } from "../../../src/analysis/step-kinds.ts";
import type { ContextChanges, ModelStep, StepContext } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import { PlainText } from "../content/clipped.tsx";
import { LongCode } from "../content/code.tsx";
import { MessageView, toolNamesIn } from "../content/message.tsx";
import { Value } from "../content/value.tsx";
import { Disclosure } from "../ui/disclosure.tsx";
import { Note, Section, type Tone } from "../ui/display.tsx";

/** How many lines are shown at first of an earlier message, a new message and the reply. */
const LINES = { seen: 5, fresh: 12, reply: 60 };
const SCROLL_MARGIN = 8;

interface Props {
  step: ModelStep;
  context: StepContext & { omitted: number };
  changes: ContextChanges | null;
  isLive: boolean;
  showWhole(): void;
}

/** Every message that the model saw, then its reply. It opens at what is new in this call. */
export function Transcript({
  step,
  context: { messages, omitted, partial },
  changes,
  isLive,
  showWhole,
}: Props) {
  const root = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => scrollToNewMessages(root.current), []);

  const { previous = null, edits = [] } = changes ?? {};
  const editAt = (index: number) => edits.find(({ at, added }) => index >= at && index < at + added.length);
  const toolNames = toolNamesIn(messages);
  const reply = replyParts(step);
  const stillOpen = isLive ? "Waiting for the model…" : "The run ended before this call did.";

  return (
    <div ref={root}>
      {partial && (
        <Note
          icon={Info}
          tone="other"
          title="Earlier messages were held by the provider from before this run"
        />
      )}
      {omitted > 0 && (
        <button type="button" className="more" onClick={showWhole}>
          Show {plural(omitted, "earlier message")}
        </button>
      )}
      {messages.map((message, offset) => {
        const index = omitted + offset;
        const edit = editAt(index);
        const isFresh = message.role !== "system" && (previous === null || edit !== undefined);
        const follows = offset > 0 ? editAt(index - 1) : undefined;
        return (
          <Fragment key={index}>
            {edit && edit !== follows && (
              <Divider
                tone={edit.removed.length > 0 ? "warn" : "accent"}
              >{`${edit.removed.length > 0 ? "Changed" : "New"} since step ${previous}`}</Divider>
            )}
            {!edit && follows && <Divider tone="other">Unchanged</Divider>}
            <MessageView message={message} lines={isFresh ? LINES.fresh : LINES.seen} toolNames={toolNames} />
          </Fragment>
        );
      })}
      <Divider tone="model">{step.injected ? "Reply, as edited" : "Reply"}</Divider>
      {(reply.length > 0 || step.status === "ok" || step.status === "unknown") && (
        <MessageView message={{ role: "assistant", parts: reply }} lines={LINES.reply} />
      )}
      {step.status === "open" && reply.length === 0 && <p className="soft waiting">{stillOpen}</p>}
      {step.error && reply.length === 0 && <p className="soft waiting">The call failed, with no reply.</p>}
    </div>
  );
}

function Divider({ tone, children }: { tone: Tone; children: string }) {
  return (
    <div className="divider cluster" data-tone={tone}>
      {children}
    </div>
  );
}

/** Scrolls to the newest messages, while keeping the start of the reply in view. */
function scrollToNewMessages(transcript: HTMLElement | null): void {
  const pane = transcript?.parentElement;
  const [newest, reply] = [-2, -1].map((place) =>
    [...(transcript?.querySelectorAll<HTMLElement>(".divider") ?? [])].at(place),
  );
  if (!pane || !reply) return;
  pane.scrollTop = Math.max(
    (newest?.offsetTop ?? 0) - SCROLL_MARGIN,
    reply.offsetTop - pane.clientHeight * 0.65,
  );
}

export function ToolsView({ context: { tools, settings } }: { context: StepContext }) {
  return (
    <>
      <Section title="Tools on offer">
        {tools.length === 0 && <p className="soft">None, or the recording does not say.</p>}
        {tools.map(({ name, description = "", parameters }, index) => (
          <Disclosure
            key={index}
            name={`tool ${name}`}
            summary={
              <>
                <b className="mono">{name}</b> <span className="soft">{description.slice(0, 200)}</span>
              </>
            }
          >
            <PlainText text={description} lines={8} />
            {parameters !== undefined && (
              <LongCode text={JSON.stringify(parameters, null, 2)} language="json" lines={20} />
            )}
          </Disclosure>
        ))}
      </Section>
      {Object.keys(settings).length > 0 && (
        <Section title="Settings">
          <Value value={settings} />
        </Section>
      )}
    </>
  );
}

import type { ContextChanges, MessageEdit } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import { MessageView, toolNamesIn } from "../content/message.tsx";
import { comparable, comparableMessages, TextDiff } from "../content/text-diff.tsx";
import { Empty, Facts, Section } from "../ui/display.tsx";
import { StepLink } from "./notes.tsx";

export function changeCount({ edits, tools, settings }: ContextChanges): number {
  const messages = edits.reduce((sum, { added, removed }) => sum + Math.max(added.length, removed.length), 0);
  return messages + Object.values(tools).flat().length + settings.length;
}

/** How this call's context differs from that of the call before it in the same conversation. */
export function Changes({ changes }: { changes: ContextChanges }) {
  const { previous, edits, tools, settings } = changes;
  if (previous === null)
    return <Empty title="This call starts its conversation">Everything in its transcript is new.</Empty>;
  if (changeCount(changes) === 0) {
    return (
      <Empty title="Nothing changed">
        <p>
          The request is the same as at <StepLink n={previous} />.
        </p>
      </Empty>
    );
  }

  return (
    <>
      <p className="soft">
        Since <StepLink n={previous} />, the previous call of this conversation.
      </p>
      {settings.map(({ name, from, to }) => (
        <Section key={name} title={`Setting: ${name}`}>
          <TextDiff a={comparable(from)} b={comparable(to)} />
        </Section>
      ))}
      {Object.values(tools).flat().length > 0 && (
        <Section title="Tools on offer">
          <Facts
            facts={{
              Added: tools.added.join(", "),
              Removed: tools.removed.join(", "),
              Redefined: tools.changed.join(", "),
            }}
          />
        </Section>
      )}
      {edits.map((edit) => (
        <Edit key={edit.at} {...edit} />
      ))}
    </>
  );
}

function Edit({ at, removed, added }: MessageEdit) {
  // Messages that keep their role and place were rewritten. The rest were dropped or added whole.
  let rewritten = 0;
  while (removed[rewritten] && removed[rewritten]?.role === added[rewritten]?.role) rewritten++;
  const toolNames = toolNamesIn([...removed, ...added]);
  const whole = [
    { verb: "dropped", tone: "bad", messages: removed.slice(rewritten) },
    { verb: "added", tone: "good", messages: added.slice(rewritten) },
  ];

  return (
    <>
      {added.slice(0, rewritten).map(({ role }, index) => (
        <Section key={index} title={`Message ${at + index + 1} (${role}) rewritten`}>
          <TextDiff
            a={comparableMessages(removed.slice(index, index + 1))}
            b={comparableMessages(added.slice(index, index + 1))}
          />
        </Section>
      ))}
      {whole.map(
        ({ verb, tone, messages }) =>
          messages.length > 0 && (
            <Section key={verb} title={`${plural(messages.length, "message")} ${verb}`}>
              <div className="edited-messages" data-tone={tone}>
                {messages.map((message, index) => (
                  <MessageView key={index} message={message} lines={12} toolNames={toolNames} />
                ))}
              </div>
            </Section>
          ),
      )}
    </>
  );
}

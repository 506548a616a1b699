import { ArrowDown, ArrowUp } from "lucide-react";
import { Fragment } from "react";
import type { Traffic, TrafficMessage } from "../../../src/analysis/types.ts";
import { bytes, count, duration, plural } from "../../../src/base/format.ts";
import { Value } from "../content/value.tsx";
import { Section } from "../ui/display.tsx";

const DIRECTIONS = {
  sent: { label: "Sent", tone: "accent", Icon: ArrowUp },
  received: { label: "Received", tone: "tool", Icon: ArrowDown },
};

/** The messages of a step in order. Their times count from `startMs`, the start of the step. */
export function TrafficView({
  traffic: { sent, received, messages },
  startMs,
}: {
  traffic: Traffic;
  startMs: number;
}) {
  return (
    <Section
      title="Messages"
      aside={`${count(sent)} sent${received > 0 ? `, ${count(received)} received` : ""}`}
    >
      <ol className="traffic">
        {messages.map((message, index) => {
          const { label, tone, Icon } = DIRECTIONS[message.direction];
          const omitted = message.number - (messages[index - 1]?.number ?? 0) - 1;
          return (
            <Fragment key={message.number}>
              {omitted > 0 && (
                <li className="omitted soft">
                  {plural(omitted, "message")} not shown. <code>retake show RUN --step N --raw</code> prints
                  all.
                </li>
              )}
              <li data-tone={tone}>
                <span className="direction toned">
                  <Icon /> {message.end ? "Closed" : label}
                </span>
                <span className="soft figure">+{duration(message.atMs - startMs)}</span>
                <Content {...message} />
              </li>
            </Fragment>
          );
        })}
      </ol>
    </Section>
  );
}

function Content({ text, base64, value, truncated, bytes: size }: TrafficMessage) {
  if (base64 !== undefined) return <span className="soft">{bytes(size)} of binary data</span>;
  return (
    <div>
      <Value value={text ?? value ?? ""} lines={4} />
      {truncated && <span className="soft">The start of {bytes(size)}</span>}
    </div>
  );
}

import { ArrowRight, CornerDownRight } from "lucide-react";
import type { Message, Part } from "../../../src/tape/messages.ts";
import { Badge, type Tone } from "../ui/display.tsx";
import { PlainText } from "./clipped.tsx";
import { Prose } from "./markdown.tsx";
import { Marked } from "./matches.tsx";
import { Media } from "./media.tsx";
import { isEmpty, Value } from "./value.tsx";

const ROLES: Record<Message["role"], { label: string; tone: Tone }> = {
  system: { label: "System", tone: "other" },
  user: { label: "User", tone: "accent" },
  assistant: { label: "Assistant", tone: "model" },
  tool: { label: "Tool", tone: "tool" },
};

interface Props {
  message: Message;
  /** How much of each long part to show at first. */
  lines: number;
  /** Tool names by call id, for protocols whose results do not repeat the name. */
  toolNames?: ReadonlyMap<string, string>;
}

export function MessageView({ message, lines, toolNames }: Props) {
  const { label, tone } = ROLES[message.role] ?? ROLES.system;
  return (
    <div className="message" data-role={message.role} data-tone={tone}>
      <div className="message-role toned">{label}</div>
      <div className="message-parts">
        {message.parts.length === 0 && <span className="soft">No content</span>}
        {message.parts.map((part, index) => (
          <PartView
            key={index}
            part={part}
            isReply={message.role === "assistant"}
            lines={lines}
            toolNames={toolNames}
          />
        ))}
      </div>
    </div>
  );
}

function PartView({
  part,
  isReply,
  lines,
  toolNames,
}: { part: Part; isReply: boolean } & Omit<Props, "message">) {
  switch (part.type) {
    case "text":
      return isReply ? (
        <Prose text={part.text} lines={lines} />
      ) : (
        <PlainText text={part.text} lines={lines} />
      );
    case "reasoning":
      return (
        <div className="reasoning">
          <div className="reasoning-title">
            {part.text ? "Reasoning" : "Reasoning, withheld by the provider"}
          </div>
          <Prose text={part.text} lines={Math.min(lines, 8)} />
        </div>
      );
    case "tool_call":
      return (
        <div className="card">
          <div className="card-title cluster">
            <ArrowRight aria-label="Calls" role="img" />
            <b className="mono">
              <Marked text={part.name} />
            </b>
            <span className="call-id clip">{part.id}</span>
          </div>
          {!isEmpty(part.args) && <Value value={part.args} lines={lines} />}
        </div>
      );
    case "tool_result":
      return (
        <div className="card">
          <div className="card-title cluster">
            <CornerDownRight aria-label="Result of" role="img" />
            <b className="mono">{part.name ?? toolNames?.get(part.id) ?? "result"}</b>
            {part.isError && <Badge tone="bad">error</Badge>}
            <span className="call-id clip">{part.id}</span>
          </div>
          <Value value={part.result} lines={lines} />
        </div>
      );
    case "media":
      return <Media url={part.url} mediaType={part.mediaType} />;
    case "other":
      return (
        <div className="card">
          <div className="card-title mono">{part.label}</div>
          <Value value={part.value} lines={lines} />
        </div>
      );
  }
}

export function toolNamesIn(messages: readonly Message[]): Map<string, string> {
  const calls = messages.flatMap(({ parts }) => parts.filter((part) => part.type === "tool_call"));
  return new Map(calls.map(({ id, name }) => [id, name]));
}

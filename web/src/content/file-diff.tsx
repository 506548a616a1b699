import type { FileContent, FileVersions } from "../../../src/server/api-types.ts";
import { useApi } from "../lib/queries.ts";
import { Problem } from "../ui/display.tsx";
import { LongCode } from "./code.tsx";
import { TextDiff } from "./text-diff.tsx";

interface Props {
  /** Where the API has the two versions. */
  source: string;
  /** What to call each version. */
  names: [before: string, after: string];
  sideBySide?: boolean;
}

export function FileDiff({ source, names, sideBySide = false }: Props) {
  const { data, error } = useApi<FileVersions>(source);
  if (!data) return error && <Problem error={error} />;
  const { before, after } = data;
  if (before.type === "unavailable" || after.type === "unavailable") {
    return (
      <div className="stack">
        <Content name={names[0]} content={before} />
        <Content name={names[1]} content={after} />
      </div>
    );
  }
  const [a, b] = [before, after].map((content) => (content.type === "text" ? content.text : undefined));
  if (a === b) return <p className="soft">The content is the same.</p>;
  // The last line break is shown only where it is what differs.
  const endAlike = [a, b].every((text) => text?.endsWith("\n") ?? true);
  const linesIn = (text: string | undefined) => (endAlike ? text?.slice(0, -1) : text);
  return <TextDiff a={linesIn(a)} b={linesIn(b)} sideBySide={sideBySide} />;
}

/** The earlier of the two versions. */
export function FileBefore({ source }: Pick<Props, "source">) {
  const { data, error } = useApi<FileVersions>(source);
  return data ? <Content content={data.before} /> : error && <Problem error={error} />;
}

function Content({ name, content }: { name?: string; content: FileContent }) {
  const lead = name ? `${name}, the file` : "The file";
  if (content.type !== "text")
    return (
      <p className="soft">
        {lead} {content.type === "absent" ? "does not exist" : content.reason}.
      </p>
    );
  return (
    <div>
      {name && <p className="soft">{name}:</p>}
      <LongCode text={content.text} />
    </div>
  );
}

import type { ReactNode } from "react";
import type { FileView } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import { useVisitState } from "../lib/visit-state.ts";
import { Disclosure } from "../ui/disclosure.tsx";
import { Badge, type Tone } from "../ui/display.tsx";

const FILES_PER_CLICK = 100;
const TONES: Record<FileView["change"], Tone> = { added: "good", changed: "warn", removed: "bad" };

interface ListedFile {
  path: string;
  change: FileView["change"] | null;
}

interface Props<File> {
  /** Its folds are kept under this name. */
  name?: string;
  files: File[];
  /** How many files are open at first. */
  opened?: number;
  /** What a file opens to, if anything. */
  detailOf?(file: File): ReactNode;
}

export function FileList<File extends ListedFile>({ name = "", files, opened = 0, detailOf }: Props<File>) {
  const [limit, setLimit] = useVisitState(`files ${name}`, FILES_PER_CLICK);
  return (
    <>
      <ul className="files">
        {files.slice(0, limit).map((file, index) => {
          const { path, change } = file;
          const detail = detailOf?.(file);
          const title = (
            <>
              {change && <Badge tone={TONES[change]}>{change}</Badge>} <code>{path}</code>
            </>
          );
          return (
            <li key={path}>
              {detail ? (
                <Disclosure name={`${name} ${path}`} summary={title} startsOpen={index < opened}>
                  {detail}
                </Disclosure>
              ) : (
                title
              )}
            </li>
          );
        })}
      </ul>
      {files.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + FILES_PER_CLICK)}>
          Show more ({plural(files.length - limit, "file")})
        </button>
      )}
    </>
  );
}

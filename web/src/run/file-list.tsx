import { useState } from "react";
import type { FileView } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import { Badge, type Tone } from "../ui/display.tsx";

const FILES_PER_CLICK = 100;
const TONES: Record<FileView["change"], Tone> = { added: "good", changed: "warn", removed: "bad" };

export function FileList({ files }: { files: FileView[] }) {
  const [limit, setLimit] = useState(FILES_PER_CLICK);
  return (
    <>
      <ul className="files">
        {files.slice(0, limit).map(({ path, change }) => (
          <li key={path}>
            <Badge tone={TONES[change]}>{change}</Badge>
            <code>{path}</code>
          </li>
        ))}
      </ul>
      {files.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + FILES_PER_CLICK)}>
          Show more ({plural(files.length - limit, "file")})
        </button>
      )}
    </>
  );
}

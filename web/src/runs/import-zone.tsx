import { Check, Upload, X } from "lucide-react";
import { createContext, type DragEvent, type ReactNode, use, useRef, useState } from "react";
import { plural } from "../../../src/base/format.ts";
import type { Imported } from "../../../src/server/api-types.ts";
import { type ApiError, asApiError, send } from "../lib/api.ts";
import { runTitle } from "../lib/format.ts";
import { refresh } from "../lib/queries.ts";
import { Link, withQuery } from "../lib/router.tsx";
import { useSession } from "../lib/session.ts";
import { Button, IconButton } from "../ui/controls.tsx";
import { Note, Problem } from "../ui/display.tsx";

interface Attempt {
  key: number;
  file: File;
  imported?: Imported;
  error?: ApiError;
}

const ImportFiles = createContext<((files: FileList) => void) | undefined>(undefined);
let attemptsMade = 0;

/** Makes the whole window a drop target for files to import. */
export function ImportZone({ children }: { children: ReactNode }) {
  const canWrite = useSession().data?.canWrite;
  const [isOver, setOver] = useState(false);
  const [attempts, setAttempts] = useState<Attempt[]>([]);

  async function importFiles(files: FileList) {
    const added = Array.from(files, (file) => ({ key: attemptsMade++, file }));
    setAttempts((all) => [...all, ...added]);
    for (const { key, file } of added) {
      const outcome = await send<Imported>("POST", withQuery("/imports", { name: file.name }), file).then(
        (imported) => ({ imported }),
        (error: unknown) => ({ error: asApiError(error) }),
      );
      setAttempts((all) =>
        all.map((attempt) => (attempt.key === key ? { ...attempt, ...outcome } : attempt)),
      );
      refresh();
    }
  }

  function onDrag(event: DragEvent) {
    if (!canWrite || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setOver(event.type === "dragover");
    if (event.type === "drop") void importFiles(event.dataTransfer.files);
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the Import button does the same by keyboard
    <div className="shell" onDragOver={onDrag} onDragLeave={onDrag} onDrop={onDrag}>
      <ImportFiles value={canWrite ? importFiles : undefined}>{children}</ImportFiles>
      {isOver && <div className="drop-hint">Drop to import</div>}
      {attempts.length > 0 && (
        <aside className="toasts" aria-label="Imports">
          {attempts.map((attempt) => (
            <div key={attempt.key} className="toast">
              <Outcome {...attempt} key={attempt.key} />
              <IconButton
                icon={X}
                label="Dismiss"
                onClick={() => setAttempts(attempts.filter((other) => other !== attempt))}
              />
            </div>
          ))}
        </aside>
      )}
    </div>
  );
}

function Outcome({ file, imported, error }: Attempt) {
  if (error) return <Problem error={error} />;
  if (!imported) return <Note icon={Upload} tone="other" role="status" title={`Importing ${file.name}…`} />;
  const { runs, warnings } = imported;
  return (
    <Note
      icon={Check}
      tone="good"
      role="status"
      title={`Imported ${plural(runs.length, "run")} from ${file.name}`}
    >
      {warnings.map((warning) => (
        <p key={warning}>{warning}</p>
      ))}
      {runs[0] && (
        <Link className="link" to={`/runs/${runs[0].id}`}>
          Open {runTitle(runs[0])}
        </Link>
      )}
    </Note>
  );
}

export function ImportButton() {
  const importFiles = use(ImportFiles);
  const input = useRef<HTMLInputElement>(null);
  if (!importFiles) return null;
  return (
    <>
      <Button icon={Upload} onClick={() => input.current?.click()}>
        Import
      </Button>
      <input
        ref={input}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          if (target.files) importFiles(target.files);
          target.value = "";
        }}
      />
    </>
  );
}

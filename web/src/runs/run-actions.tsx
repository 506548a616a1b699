import { Star, Tag, Trash2 } from "lucide-react";
import { type ReactNode, type SubmitEvent, useState } from "react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import { type ApiError, asApiError, send } from "../lib/api.ts";
import { runTitle } from "../lib/format.ts";
import { refresh } from "../lib/queries.ts";
import { useSession } from "../lib/session.ts";
import { Button, IconButton } from "../ui/controls.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Problem } from "../ui/display.tsx";

const ACTIONS = { Tag, Score: Star, Remove: Trash2 };

interface Props {
  runs: RunSummary[];
  /** Shows icons with no words. */
  isCompact?: boolean;
  onRemoved(): void;
}

/** The buttons that tag, score and remove one run or several. */
export function RunActions({ runs, isCompact, onRemoved }: Props) {
  const [action, setAction] = useState<string>();
  if (!useSession().data?.canWrite) return null;

  const subject = runs.length === 1 && runs[0] ? runTitle(runs[0]) : plural(runs.length, "run");
  const dialog = { title: `${action} ${subject}`, onClose: () => setAction(undefined) };
  async function postToEach(part: "tags" | "scores", body: object) {
    for (const { id } of runs) await send("POST", `/runs/${id}/${part}`, body);
  }
  function saveTags(form: FormData) {
    const add = [String(form.get("tag")).trim()].filter(Boolean);
    return postToEach("tags", { add, remove: form.getAll("remove") });
  }
  function saveScore(form: FormData) {
    const [name, value, comment] = ["name", "value", "comment"].map((field) => form.get(field));
    return postToEach("scores", { name, value: Number(value), comment: comment || null });
  }
  async function remove() {
    await send("POST", "/removals", { runs: runs.map(({ id }) => id) });
    onRemoved();
  }

  return (
    <>
      {Object.entries(ACTIONS).map(([name, icon]) =>
        isCompact ? (
          <IconButton key={name} icon={icon} label={name} onClick={() => setAction(name)} />
        ) : (
          <Button key={name} icon={icon} onClick={() => setAction(name)}>
            {name}
          </Button>
        ),
      )}
      {action === "Tag" && (
        <FormDialog {...dialog} verb="Save" onSubmit={saveTags}>
          <label className="field">
            Add a tag <input data-autofocus name="tag" />
          </label>
          <div className="cluster wrapping">
            {[...new Set(runs.flatMap(({ tags }) => tags))].map((tag) => (
              <label key={tag} className="check cluster">
                <input type="checkbox" name="remove" value={tag} /> Remove {tag}
              </label>
            ))}
          </div>
        </FormDialog>
      )}
      {action === "Score" && (
        <FormDialog {...dialog} verb="Save" onSubmit={saveScore}>
          <div className="cluster">
            <label className="field">
              What is scored <input data-autofocus required name="name" />
            </label>
            <label className="field">
              Value <input required name="value" type="number" step="any" />
            </label>
          </div>
          <label className="field">
            Comment (optional) <textarea name="comment" />
          </label>
        </FormDialog>
      )}
      {action === "Remove" && (
        <FormDialog {...dialog} verb="Remove for good" onSubmit={remove}>
          <p>This cannot be undone. Child processes and workers are removed too, and forks are kept.</p>
        </FormDialog>
      )}
    </>
  );
}

interface FormProps {
  title: string;
  verb: string;
  onSubmit(form: FormData): Promise<void>;
  onClose(): void;
  children: ReactNode;
}

function FormDialog({ title, verb, onSubmit, onClose, children }: FormProps) {
  const [isSending, setSending] = useState(false);
  const [error, setError] = useState<ApiError>();

  async function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    setSending(true);
    await onSubmit(new FormData(event.currentTarget)).then(onClose, (failure) =>
      setError(asApiError(failure)),
    );
    setSending(false);
    refresh();
  }

  return (
    <Dialog title={title} onClose={onClose}>
      <form className="dialog-body" onSubmit={submit}>
        {children}
        {error && <Problem error={error} />}
        <div className="dialog-actions cluster">
          <Button onClick={onClose}>Cancel</Button>
          <Button primary type="submit" disabled={isSending}>
            {verb}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}

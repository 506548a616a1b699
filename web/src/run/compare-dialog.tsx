import { useState } from "react";
import type { RunSummary } from "../../../src/analysis/types.ts";
import type { RunList } from "../../../src/server/api-types.ts";
import { runTitle } from "../lib/format.ts";
import { useApi } from "../lib/queries.ts";
import { Link, withQuery } from "../lib/router.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Badge, Problem, RunId, RunLabels, RunStatus, Started } from "../ui/display.tsx";

const LISTED = 12;

/**
 * Related runs are listed first: the run's parent, its forks, its parent's other forks, and runs with the same name.
 * Names that differ only in their last number follow, as the trials of one task do.
 */
export function CompareDialog({ run, onClose }: { run: RunSummary; onClose(): void }) {
  const [text, setText] = useState("");
  const list = (query: object) => withQuery("/runs", { ...query, limit: LISTED + 1 });
  const parent = run.forkedFrom?.run;
  const series = run.name?.match(/^(.*\D)\d+$/)?.[1];
  const lists = [
    useApi<RunList>(parent && !text ? list({ id: parent }) : undefined, { keepPrevious: true }),
    useApi<RunList>(list(text ? { idPrefix: text.trim() } : { forkOf: run.id }), { keepPrevious: true }),
    useApi<RunList>(parent && !text ? list({ forkOf: parent }) : undefined, { keepPrevious: true }),
    useApi<RunList>(run.name && !text ? list({ name: run.name }) : undefined, { keepPrevious: true }),
    useApi<RunList>(series && !text ? list({ name: `${series}*` }) : undefined, { keepPrevious: true }),
    useApi<RunList>(list({ name: text && `*${text}*` }), { keepPrevious: true }),
  ];
  const error = lists.find((loaded) => loaded.error)?.error;
  const byId = new Map(lists.flatMap(({ data }) => data?.runs ?? []).map((other) => [other.id, other]));
  const others = [...byId.values()].filter(({ id }) => id !== run.id).slice(0, LISTED);

  return (
    <Dialog title="Compare with" onClose={onClose}>
      <div className="dialog-body">
        <div className="field">
          <input
            data-autofocus
            aria-label="Name or id"
            placeholder="Name or id"
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </div>
        {error && <Problem error={error} />}
        <div>
          {others.map((other) => (
            <Link
              key={other.id}
              className="pick cluster"
              to={other.id === parent ? `/compare/${other.id}/${run.id}` : `/compare/${run.id}/${other.id}`}
            >
              <span className="clip">{runTitle(other)}</span>
              <RunId run={other} />
              {other.id === parent && <Badge>parent</Badge>}
              {other.forkedFrom?.run === run.id && <Badge>fork at step {other.forkedFrom.step}</Badge>}
              {parent && other.forkedFrom?.run === parent && <Badge>same parent</Badge>}
              <RunLabels run={other} />
              <Started className="push" run={other} />
              <RunStatus status={other.status} />
            </Link>
          ))}
          {others.length === 0 && lists.at(-1)?.data && (
            <p className="soft">There is no other run{text && " of that name"}.</p>
          )}
        </div>
      </div>
    </Dialog>
  );
}

import { Check, CircleAlert, Radio, Square, X } from "lucide-react";
import { useEffect, useState } from "react";
import type { JobView } from "../../../src/server/api-types.ts";
import { Code, LongCode } from "../content/code.tsx";
import { type ApiError, send } from "../lib/api.ts";
import { useChanges } from "../lib/live.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { navigate, setParams, withQuery } from "../lib/router.tsx";
import { Button, IconButton } from "../ui/controls.tsx";
import { Note, Problem, WithCode } from "../ui/display.tsx";

export async function startReplay(run: string, options: { runTools?: boolean } = {}): Promise<void> {
  const job = await send<JobView>("POST", `/runs/${run}/replays`, options);
  setParams({ job: job.id });
}

/** Tracks a fork or replay that this page started. It opens the new run at its start, and the diff at its end. */
export function JobBanner({ id, run }: { id: string; run: string }) {
  const path = `/jobs/${id}`;
  const { data: job, error } = useApi<JobView>(path);
  const isOver = Boolean(job?.result || job?.error || error);
  useChanges(isOver ? undefined : { job: id }, () => refresh(path));

  useEffect(() => {
    if (!job) return;
    const { result, source } = job;
    const ranToItsEnd = result?.outcome === "completed" || result?.outcome === "failed";
    if (job.run && ranToItsEnd) navigate(`/compare/${source}/${job.run}`, { replace: true });
    else if (job.run && job.run !== run)
      navigate(withQuery(`/runs/${job.run}`, { job: job.id }), { replace: true });
    else if (result?.divergence?.step) setParams({ step: result.divergence.step });
  }, [job, run]);

  const failure = job?.error ?? error;
  if (!job && !failure) return null;
  return (
    <div className="banner">
      {failure ? <Problem error={failure} /> : job && <Progress job={job} />}
      {isOver ? (
        <IconButton icon={X} label="Dismiss" onClick={() => setParams({ job: null })} />
      ) : (
        <Button icon={Square} onClick={() => send("DELETE", path).catch(() => refresh(path))}>
          Stop
        </Button>
      )}
    </div>
  );
}

function Progress({ job: { kind, source, messages, result } }: { job: JobView }) {
  const [error, setError] = useState<ApiError>();
  if (!result) {
    const title =
      kind === "fork" ? "The fork is running live. The comparison opens when it ends." : "Replaying…";
    return (
      <Note icon={Radio} tone="accent" role="status" title={title}>
        <WithCode text={messages.join("\n")} />
      </Note>
    );
  }

  const { outcome, divergence, exitCode, stderr } = result;
  if (outcome === "identical") {
    return (
      <Note icon={Check} tone="good" role="status" title="The replay was identical">
        Every step was served from the tape, and the output and exit code are the same.
      </Note>
    );
  }
  const where = divergence?.step ? ` at step ${divergence.step}` : "";
  const endings = {
    diverged: `diverged${where}`,
    refused: `was stopped${where}, before any side effect`,
    interrupted: "was interrupted",
    failed: `ended with exit code ${exitCode}`,
    completed: "ended",
  };
  return (
    <Note icon={CircleAlert} tone="bad" role="alert" title={`The ${kind} ${endings[outcome]}`}>
      <div className="stack">
        {divergence && <WithCode text={divergence.message} />}
        {divergence?.diff && <Code text={divergence.diff} language="diff" />}
        {divergence?.hint && <WithCode text={divergence.hint} />}
        {kind === "replay" && divergence?.reason === "uncaptured" && (
          <button
            type="button"
            className="more"
            onClick={() => startReplay(source, { runTools: true }).catch(setError)}
          >
            Replay again, and let those tools really run
          </button>
        )}
        {error && <Problem error={error} />}
        {!divergence && stderr && <LongCode text={stderr} lines={6} />}
      </div>
    </Note>
  );
}

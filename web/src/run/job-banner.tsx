import { Check, CircleAlert, Radio, Square, X } from "lucide-react";
import { useEffect, useState } from "react";
import type { Allowance } from "../../../src/base/divergence.ts";
import { count, plural } from "../../../src/base/format.ts";
import type { JobView } from "../../../src/server/api-types.ts";
import { Code, LongCode } from "../content/code.tsx";
import { type ApiError, get, send } from "../lib/api.ts";
import { useChanges } from "../lib/live.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { Link, navigate, numberParam, setParams, usePlace, withQuery } from "../lib/router.tsx";
import { visitState } from "../lib/visit-state.ts";
import { IconButton } from "../ui/controls.tsx";
import { Note, Problem, WithCode } from "../ui/display.tsx";
import { StepLink } from "./notes.tsx";
import { StopButton } from "./running-jobs.tsx";

/** Shows the replay of this run that is under way, if there is one, in place of starting another. */
export async function startReplay(run: string, options: { runTools?: boolean } = {}): Promise<void> {
  const { jobs } = await get<{ jobs: JobView[] }>("/jobs");
  const running = jobs.find(({ kind, source }) => kind === "replay" && source === run);
  const job = running ?? (await send<JobView>("POST", `/runs/${run}/replays`, options));
  setParams({ job: job.id });
  refresh("/jobs");
}

/** Tracks a fork or replay that this page started. It opens the new run at its start, and the diff at its end. */
export function JobBanner({ id, run }: { id: string; run: string }) {
  const path = `/jobs/${id}`;
  const { data: job, error } = useApi<JobView>(path);
  const isOver = Boolean(job?.result || job?.error || error);
  const edit = numberParam(usePlace().params, "edit");
  useChanges(isOver ? undefined : { job: id }, () => refresh(path));

  useEffect(() => {
    if (!job) return;
    const { result, source } = job;
    const ranToItsEnd = result?.outcome === "completed" || result?.outcome === "failed";
    if (job.run && ranToItsEnd) navigate(`/compare/${source}/${job.run}`, { replace: true });
    else if (job.run && job.run !== run)
      navigate(withQuery(`/runs/${job.run}`, { job: job.id, edit }), { replace: true });
    else if (result?.divergence?.step && !visitState().has(`followed ${job.id}`)) {
      // Only once, so that Back keeps a later selection.
      visitState().set(`followed ${job.id}`, true);
      setParams({ step: result.divergence.step });
    }
  }, [job, run, edit]);

  const failure = job?.error ?? error;
  if (!job && !failure) return null;
  return (
    <div className="banner">
      {failure ? <Problem error={failure} /> : job && <Progress job={job} />}
      {isOver && job?.kind === "fork" && edit !== undefined && (
        <Link className="button" to={withQuery(`/runs/${job.source}`, { step: edit, fork: edit })}>
          Edit again
        </Link>
      )}
      {isOver ? (
        <IconButton icon={X} label="Dismiss" onClick={() => setParams({ job: null, edit: null })} />
      ) : (
        <StopButton job={id} />
      )}
    </div>
  );
}

function Progress({ job: { kind, source, messages, isStopped, result } }: { job: JobView }) {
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

  if (isStopped)
    return (
      <Note icon={Square} tone="other" role="status" title="Stopped">
        The {kind} did not run to its end.
      </Note>
    );

  const { outcome, divergence, allowed, exitCode, stderr } = result;
  if (outcome === "identical") {
    return (
      <Note icon={Check} tone="good" role="status" title="The replay was identical">
        Every step matched the tape
        {allowed.length === 0 && ", and the output and exit code are the same"}.
        <Allowed allowed={allowed} />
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
            onClick={({ detail }) => detail <= 1 && startReplay(source, { runTools: true }).catch(setError)}
          >
            Replay again, and let those tools really run
          </button>
        )}
        <Allowed allowed={allowed} />
        {error && <Problem error={error} />}
        {!divergence && stderr && <LongCode text={stderr} lines={6} />}
      </div>
    </Note>
  );
}

function Allowed({ allowed }: { allowed: Allowance[] }) {
  if (allowed.length === 0) return null;
  return (
    <div>
      <p className="note-title">{plural(allowed.length, "difference")} let pass</p>
      <ul>
        {allowed.map(({ step, message }, index) => (
          <li key={index}>
            <WithCode text={message} />{" "}
            {step !== null && <StepLink n={step}>Show step {count(step)}</StepLink>}
          </li>
        ))}
      </ul>
    </div>
  );
}

import { Square } from "lucide-react";
import { useEffect } from "react";
import type { JobView } from "../../../src/server/api-types.ts";
import { send } from "../lib/api.ts";
import { shortId } from "../lib/format.ts";
import { refresh, useApi } from "../lib/queries.ts";
import { Link, usePlace, withQuery } from "../lib/router.tsx";
import { Button } from "../ui/controls.tsx";
import { RunStatus } from "../ui/display.tsx";

/** Polled, because a browser allows too few connections for a stream of events for each job. */
const POLL_MS = 1000;

/** Every fork and replay that is running, on any page, but for the one that the page's own banner shows. */
export function RunningJobs() {
  const { jobs = [] } = useApi<{ jobs: JobView[] }>("/jobs").data ?? {};
  const shownByPage = usePlace().params.get("job");
  const hasJobs = jobs.length > 0;
  useEffect(() => {
    const update = () => refresh("/jobs");
    const timer = hasJobs ? setInterval(update, POLL_MS) : undefined;
    window.addEventListener("focus", update);
    return () => {
      clearInterval(timer);
      window.removeEventListener("focus", update);
    };
  }, [hasJobs]);

  return jobs
    .filter(({ id }) => id !== shownByPage)
    .map(({ id, kind, source, run }) => (
      <div key={id} className="running-job cluster">
        <RunStatus status="running" />
        <Link className="link" to={withQuery(`/runs/${run ?? source}`, { job: id })}>
          {kind === "fork" ? "Fork" : "Replay"} of {shortId(source)}
        </Link>
        <StopButton job={id} />
      </div>
    ));
}

export function StopButton({ job }: { job: string }) {
  const update = () => refresh("/jobs");
  return (
    <Button
      className="push"
      icon={Square}
      onClick={() => send("DELETE", `/jobs/${job}`).then(update, update)}
    >
      Stop
    </Button>
  );
}

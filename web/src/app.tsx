import { Keyboard, LogOut, Moon, Sun } from "lucide-react";
import { useState } from "react";
import { ComparePage } from "./compare/compare-page.tsx";
import { HelpDialog } from "./help-dialog.tsx";
import { asApiError, signOut } from "./lib/api.ts";
import { exportedRunId, isExport } from "./lib/embedded.ts";
import { useKeys } from "./lib/keys.ts";
import { Link, usePlace, useVisit, withQuery } from "./lib/router.tsx";
import { useSession } from "./lib/session.ts";
import { useTheme } from "./lib/theme.ts";
import { OverviewPage } from "./overview/overview-page.tsx";
import { RunPage } from "./run/run-page.tsx";
import { RunningJobs } from "./run/running-jobs.tsx";
import { useFilters } from "./runs/filters.tsx";
import { ImportZone } from "./runs/import-zone.tsx";
import { RunsPage } from "./runs/runs-page.tsx";
import { Boundary } from "./ui/boundary.tsx";
import { IconButton } from "./ui/controls.tsx";
import { Badge, Empty, Problem } from "./ui/display.tsx";

export function App() {
  const { path } = usePlace();
  const visit = useVisit();
  return (
    <ImportZone>
      <TopBar path={path} />
      <div>{!isExport && <RunningJobs key={visit} />}</div>
      <main>
        <Boundary key={visit} fallback={(error) => <Problem error={asApiError(error)} />}>
          <Page path={path} />
        </Boundary>
      </main>
    </ImportZone>
  );
}

function Page({ path }: { path: string }) {
  const [, section, id, otherId] = path.split("/");
  if (exportedRunId) return <RunPage id={exportedRunId} />;
  if (section === "runs" && id) return <RunPage id={id} />;
  if (section === "compare" && id && otherId) return <ComparePage a={id} b={otherId} />;
  if (section === "overview") return <OverviewPage />;
  if (section === "" || section === "runs") return <RunsPage />;
  return (
    <Empty title="There is no such page">
      <Link className="link" to="/">
        See all runs
      </Link>
    </Empty>
  );
}

function TopBar({ path }: { path: string }) {
  const { data: session, error } = useSession();
  const theme = useTheme();
  const [showsHelp, setShowsHelp] = useState(false);
  useKeys({ "?": () => setShowsHelp(true) });
  const isOverview = path === "/overview";
  const { chosen } = useFilters();

  return (
    <header className="top-bar cluster">
      <span className="wordmark cluster">
        <svg viewBox="0 0 18 12" width="18" height="12" aria-hidden>
          <path d="M7 1 0 6l7 5z" fill="currentColor" />
          <circle cx="13" cy="6" r="4.5" fill="#f2555a" />
        </svg>
        Retake
      </span>
      {!isExport && (
        <nav className="cluster" aria-label="Pages">
          <Link to={withQuery("/", chosen)} aria-current={!isOverview}>
            Runs
          </Link>
          <Link to={withQuery("/overview", chosen)} aria-current={isOverview}>
            Overview
          </Link>
        </nav>
      )}
      <span className="push cluster" role="status">
        {error && <Badge tone="warn">Disconnected</Badge>}
        <span className="soft clip">{session?.label}</span>
      </span>
      <IconButton icon={Keyboard} label="Keyboard shortcuts" onClick={() => setShowsHelp(true)} />
      <IconButton
        icon={theme.isDark ? Sun : Moon}
        label={theme.isDark ? "Light theme" : "Dark theme"}
        onClick={theme.toggle}
      />
      {session?.isSignedIn && <IconButton icon={LogOut} label="Sign out" onClick={signOut} />}
      {showsHelp && <HelpDialog onClose={() => setShowsHelp(false)} />}
    </header>
  );
}

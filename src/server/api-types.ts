/** The types of the API's requests and replies. The web app imports these. */

export type { Mark, StepRow } from "../analysis/paged-outline.ts";
export type { RunList } from "../services/catalog.ts";
export type { ForkJobOptions, JobView } from "../services/project/jobs.ts";
export type {
  Change,
  DiffLine,
  DiffView,
  FileContent,
  FileVersions,
  FolderView,
  ForkDefaults,
  Imported,
  RunView,
  StepDetailView as StepDetail,
  StepPage,
} from "../services/project/types.ts";

/** Who is making the request, and what they may do. */
export interface Caller {
  /** The project's name on a team server, else the store's folder. */
  label: string;
  canWrite: boolean;
  /** Whether the web app offers to sign out. */
  isSignedIn: boolean;
}

export interface FoundSteps {
  steps: number[];
}

/** The body of every failed API request. */
export interface ErrorBody {
  error: { code: string; message: string; hint?: string };
}

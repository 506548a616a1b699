import type { Archive } from "../../storage/remote/protocol.ts";
import type { Backend } from "../backend.ts";

export interface Project {
  backend: Backend;
  archive: Archive;
}

/** Where a server keeps its projects: a database, or the local store. */
export interface Storage {
  project(name: string): Project;
  /** Removes the runs that were last written before `time`, and says how many. */
  expire(time: number): Promise<number>;
  /** How many runs wait to be indexed. */
  backlog(): Promise<number>;
  close(): Promise<void>;
}

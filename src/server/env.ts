import type { Project } from "../services/project/project.ts";
import type { Caller } from "./api-types.ts";

export interface Limits {
  /** For an OTLP or JSON request, after decompression. */
  bodyBytes: number;
  importBytes: number;
}

/** The values on each request's context. The guard sets `project` and `caller`. */
export interface AppEnv {
  Variables: { project: Project; caller: Caller; limits: Limits };
}

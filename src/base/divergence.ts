/** Why a replay or fork stopped: the program differed from the recording, or continuing would be unsafe. */
export interface Divergence {
  /** The recorded step where it happened, if any. */
  step: number | null;
  reason:
    | "changed"
    | "extra"
    | "missing"
    | "unfinished"
    | "stdout"
    | "exit_code"
    | "value"
    | "uncaptured"
    | "placeholder";
  message: string;
  /** Lines marked `-` are from the recording, and lines marked `+` from this run. */
  diff?: string;
  hint: string;
}

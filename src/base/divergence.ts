/** Why a run could not be played on: it went another way, or going on would not be safe. */
export interface Divergence {
  /** The step of the recording that it concerns, if any. */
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
  /** Lines marked `-` were recorded, and lines marked `+` came this time. */
  diff?: string;
  hint: string;
}

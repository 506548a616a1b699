import type { Remarks } from "../../analysis/paged-outline.ts";
import type { ContextChanges, RawExchange, StepView } from "../../analysis/types.ts";
import type { JsonObject } from "../../base/json.ts";
import type { StoredBody } from "../../tape/events.ts";

/**
 * An exported page holds its run in `<script type="application/json">` elements, each parsed when first needed:
 * `head`, `page-INDEX`, `step-N`, `tools-DIGEST` and `blob-HASH`. Like a tape, it keeps only what each call
 * adds, so it grows with new content and not with the square of the history.
 */
export interface ExportedStep extends Remarks {
  step: StepView;
  /** Of a model call. Its context is that of `changes.previous` with the edits applied. */
  call?: { changes: ContextChanges; tools: string; settings: JsonObject; partial: boolean } | undefined;
  /** The request bodies are left out if `body` and `sentBody` hold them. */
  raw: RawExchange | null;
  body?: StoredBody | undefined;
  sentBody?: StoredBody | undefined;
}

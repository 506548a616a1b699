import { Info, Radio } from "lucide-react";
import { type SubmitEvent, useState } from "react";
import { shellLine } from "../../../src/base/shell.ts";
import type { ForkDefaults, ForkJobOptions, JobView } from "../../../src/server/api-types.ts";
import { type ApiError, asApiError, get, send } from "../lib/api.ts";
import { useApi } from "../lib/queries.ts";
import { navigate, withQuery } from "../lib/router.tsx";
import { Button, type Choice, Segmented } from "../ui/controls.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { Badge, Facts, Note, Problem } from "../ui/display.tsx";
import { effectsAfterCut, effectsUpToCut } from "./fork-effects.ts";
import { type ForkDraft, forkRequest, type Live, type Treatment } from "./fork-request.ts";
import { useForkDraft } from "./use-fork-draft.ts";

const LIVE_CHOICES: Choice<Live>[] = [
  { value: "model", label: "The model" },
  { value: "tools", label: "Model and tools" },
  { value: "all", label: "Model, tools and files" },
];

interface Props {
  run: string;
  step: number;
  command: string[];
  onClose(): void;
}

/** A fork that waits to be confirmed. `cut` describes the step at which it leaves the tape. */
interface Review {
  request: ForkJobOptions;
  cut: ForkDefaults;
}

export function ForkDialog(props: Props) {
  const { data, error } = useApi<ForkDefaults>(`/runs/${props.run}/steps/${props.step}/fork`);
  if (!data && !error) return null;
  return (
    <Dialog title={`Fork from step ${props.step}`} onClose={props.onClose}>
      {data ? (
        <ForkForm {...props} defaults={data} />
      ) : (
        <div className="dialog-body">{error && <Problem error={error} />}</div>
      )}
    </Dialog>
  );
}

/** Shows the edit form first, and then a summary of what will run, which the user must confirm. */
function ForkForm({ run, step, command, defaults, onClose }: Props & { defaults: ForkDefaults }) {
  const [original] = useState(() => draftOf(defaults));
  const { draft, edits, change } = useForkDraft(run, step, original);
  const [review, setReview] = useState<Review>();
  const [isStarting, setStarting] = useState(false);
  const [error, setError] = useState<ApiError>();

  async function prepareReview(): Promise<Review> {
    const request = forkRequest({ n: step, ...defaults }, draft, original);
    const cut =
      request.at === step ? defaults : await get<ForkDefaults>(`/runs/${run}/steps/${request.at}/fork`);
    return { request, cut };
  }

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    setError(undefined);
    try {
      if (!review) return setReview(await prepareReview());
      setStarting(true);
      const job = await send<JobView>("POST", `/runs/${run}/forks`, review.request);
      onClose();
      navigate(withQuery(`/runs/${run}`, { step, job: job.id, edit: step }));
    } catch (failure) {
      setError(asApiError(failure));
      setStarting(false);
    }
  }

  return (
    <form className="dialog-body" onSubmit={submit}>
      {review ? (
        <Confirmation review={review} command={command} />
      ) : (
        <Edits defaults={defaults} draft={draft} edits={edits} onChange={change} />
      )}
      {error && <Problem error={error} />}
      {/* Keyed, so that the key press which asked for the review cannot also confirm it. */}
      <div key={String(Boolean(review))} className="dialog-actions cluster">
        {!review && Object.keys(edits).length > 0 && (
          <button type="button" className="more" onClick={() => change(original)}>
            Discard edits
          </button>
        )}
        {review ? (
          <Button autoFocus onClick={() => setReview(undefined)}>
            Back
          </Button>
        ) : (
          <Button onClick={onClose}>Cancel</Button>
        )}
        {/* The second click of a double click on Review would land on Go live. */}
        <Button
          primary
          type="submit"
          disabled={isStarting}
          onClick={(event) => event.detail > 1 && event.preventDefault()}
        >
          {review ? "Go live" : "Review"}
        </Button>
      </div>
    </form>
  );
}

function draftOf({ kind, result, toolCalls, system, model, nextStep }: ForkDefaults): ForkDraft {
  // A command that lasts to the end of the run is as a rule the agent itself.
  const hasResult = kind === "tool" || kind === "effect" || (kind === "process" && nextStep !== null);
  return {
    treatment: hasResult ? "result" : "live",
    result: kind === "model" ? String(result) : JSON.stringify(result, null, 2),
    toolCalls: JSON.stringify(toolCalls, null, 2),
    failure: "Service unavailable",
    system,
    model,
    name: "",
    runTools: false,
    live: "tools",
  };
}

interface EditsProps {
  defaults: ForkDefaults;
  draft: ForkDraft;
  edits: Partial<ForkDraft>;
  onChange(changes: Partial<ForkDraft>): void;
}

function Edits({ defaults: { kind, isInferred }, draft, edits, onChange }: EditsProps) {
  const isModel = kind === "model";
  const treatments: { value: Treatment; label: string }[] = [
    { value: "live", label: isModel ? "Ask the model again" : "Run it again" },
    { value: "result", label: isModel ? "Edit the reply" : "Edit the result" },
    { value: "fail", label: "Make it fail" },
  ];

  function field(
    name: Exclude<keyof ForkDraft, "treatment" | "runTools" | "live">,
    label: string,
    rows?: number,
  ) {
    const Input = rows ? "textarea" : "input";
    return (
      <div className="field">
        <div className="cluster">
          <label htmlFor={`fork-${name}`}>{label}</label>
          {name in edits && name !== "name" && <Badge tone="accent">edited</Badge>}
        </div>
        <Input
          id={`fork-${name}`}
          data-autofocus
          rows={rows}
          spellCheck={false}
          value={draft[name]}
          onChange={(event) => onChange({ [name]: event.target.value })}
        />
      </div>
    );
  }

  return (
    <>
      <Segmented
        label="What happens at this step"
        choices={treatments}
        value={draft.treatment}
        onChange={(treatment) => onChange({ treatment })}
      />
      {isInferred && draft.treatment !== "live" && (
        <Note icon={Info} tone="other" title="This tool was not captured, so it runs again all the same">
          {draft.runTools
            ? "Its effects are real. Your edit changes only what the model gets."
            : "It is contained in the sandbox. Your edit changes what the model gets, and undoes the tool’s file changes."}
        </Note>
      )}
      {draft.treatment === "result" &&
        (isModel ? field("result", "Reply", 4) : field("result", "Result (JSON)", 8))}
      {draft.treatment === "result" && isModel && field("toolCalls", "Tool calls (JSON)", 5)}
      {draft.treatment === "fail" && field("failure", "Error message")}
      {field("system", "System prompt from here on", draft.treatment === "live" ? 9 : 3)}
      <div className="cluster">
        {field("model", "Model from here on")}
        {field("name", "Name of the fork (optional)")}
      </div>
      <div className="field">
        What is real from here on
        <Segmented
          label="What is real from here on"
          choices={LIVE_CHOICES}
          value={draft.live}
          onChange={(live) => onChange({ live })}
        />
        <p className="soft">
          {Object.entries(effectsAfterCut(draft))
            .map(([part, state]) => `${part}: ${state}.`)
            .join(" ")}
        </p>
      </div>
      <label className="check cluster">
        <input
          type="checkbox"
          checked={draft.runTools}
          onChange={(event) => onChange({ runTools: event.target.checked })}
        />
        Let tools that were not captured really run, with no sandbox
      </label>
    </>
  );
}

function Confirmation({ review: { request, cut }, command }: { review: Review; command: string[] }) {
  return (
    <>
      <Facts facts={{ Command: <code>{shellLine(command)}</code>, ...effectsUpToCut(request, cut) }} />
      <Note icon={Radio} tone="warn" title="From there on, the program runs live">
        <Facts facts={effectsAfterCut(request)} />
        It gets the environment that <code>retake ui</code> was started in, and no input.
      </Note>
    </>
  );
}

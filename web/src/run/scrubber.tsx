import { ChevronLeft, ChevronRight, Pause, Play } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { count } from "../../../src/base/format.ts";
import { useKeys } from "../lib/keys.ts";
import { setParams } from "../lib/router.tsx";
import { IconButton, Segmented } from "../ui/controls.tsx";
import { type Steps, SUMMARY } from "./use-steps.ts";

const PLAY_STEP_MS = 900;
const AXIS_CHOICES = [
  { value: "time", label: "Time" },
  { value: "steps", label: "Steps" },
];

export function Scrubber({
  steps,
  lastStep,
  hasTimes,
}: {
  steps: Steps;
  lastStep: number;
  hasTimes: boolean;
}) {
  const { listed, position, selected } = steps;
  const [isPlaying, setPlaying] = useState(false);
  const isAtEnd = position === listed.length - 1;
  const selectAt = (index: number) => steps.select(listed[index]?.step.n ?? selected);

  const advance = useEffectEvent(() => (isAtEnd ? setPlaying(false) : steps.move(1)));
  useEffect(() => {
    if (!isPlaying) return;
    const timer = setInterval(advance, PLAY_STEP_MS);
    return () => clearInterval(timer);
  }, [isPlaying]);

  function togglePlay() {
    if (!isPlaying && isAtEnd) selectAt(0);
    setPlaying(!isPlaying);
  }
  useKeys({ " ": togglePlay });

  const place = selected === SUMMARY ? "Summary" : `Step ${count(selected)} of ${count(lastStep)}`;
  return (
    <div className="scrubber cluster">
      <IconButton icon={ChevronLeft} label="Previous step" onClick={() => steps.move(-1)} />
      <IconButton icon={isPlaying ? Pause : Play} label={isPlaying ? "Pause" : "Play"} onClick={togglePlay} />
      <IconButton icon={ChevronRight} label="Next step" onClick={() => steps.move(1)} />
      <input
        type="range"
        aria-label="Move through the run"
        aria-valuetext={place}
        disabled={listed.length === 0}
        min={1}
        max={Math.max(1, listed.length)}
        value={Math.max(1, position + 1)}
        onChange={(event) => selectAt(event.target.valueAsNumber - 1)}
      />
      <span
        className="scrubber-place soft figure"
        style={{ minWidth: `${7 + 2 * count(lastStep).length}ch` }}
      >
        {place}
      </span>
      {hasTimes && (
        <Segmented
          label="Axis of the timeline"
          choices={AXIS_CHOICES}
          value={steps.axis.name}
          onChange={(axis) => setParams({ axis, from: null, to: null })}
        />
      )}
    </div>
  );
}

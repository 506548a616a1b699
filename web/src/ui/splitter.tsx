import { type KeyboardEvent, type PointerEvent, useRef } from "react";
import { clamp } from "../lib/format.ts";

const KEY_STEP = 24;
const KEY_DIRECTIONS: Record<string, number> = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

interface Props {
  label: string;
  orientation: "vertical" | "horizontal";
  /** The size in pixels of the pane before it. */
  size: number;
  min: number;
  max: number;
  onResize(size: number): void;
}

export function Splitter({ label, orientation, size, min, max, onResize }: Props) {
  const origin = useRef(0);
  const position = (event: PointerEvent) => (orientation === "vertical" ? event.clientX : event.clientY);
  const resize = (wanted: number) => onResize(Math.round(clamp(wanted, min, max)));

  function grab(event: PointerEvent) {
    event.preventDefault();
    event.currentTarget.setPointerCapture(event.pointerId);
    origin.current = position(event) - size;
  }

  function drag(event: PointerEvent) {
    if (event.currentTarget.hasPointerCapture(event.pointerId)) resize(position(event) - origin.current);
  }

  function nudge(event: KeyboardEvent) {
    const direction = KEY_DIRECTIONS[event.key];
    if (direction) resize(size + direction * KEY_STEP);
  }

  return (
    <hr
      className="splitter"
      tabIndex={0}
      aria-label={label}
      aria-orientation={orientation}
      aria-valuenow={size}
      aria-valuemin={min}
      aria-valuemax={max}
      onPointerDown={grab}
      onPointerMove={drag}
      onKeyDown={nudge}
    />
  );
}

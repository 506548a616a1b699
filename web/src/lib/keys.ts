import { useEffect, useEffectEvent } from "react";

const TEXT_ENTRY = 'textarea, select, input:not([type="range"], [type="checkbox"])';
/** Controls that have their own use for the arrows, Home and End. */
const OWNS_ARROWS = '[type="range"], hr, [role="tab"], [data-scrolls]';
const OWNS_ENTER = "a, button, summary, input";

/** Page-wide shortcuts, by `KeyboardEvent.key`. They are disabled while the user types or a dialog is open. */
export function useKeys(actions: Record<string, (() => void) | undefined>): void {
  const onKeyDown = useEffectEvent((event: KeyboardEvent) => {
    const action = actions[event.key];
    if (!action || !isShortcut(event)) return;
    event.preventDefault();
    action();
  });
  useEffect(() => {
    window.addEventListener("keydown", onKeyDown);
    return () => window.removeEventListener("keydown", onKeyDown);
  }, []);
}

function isShortcut({ key, target, metaKey, ctrlKey, altKey, defaultPrevented }: KeyboardEvent): boolean {
  // Many keyboards type these with Option, or with AltGr, which Windows reports as Ctrl and Alt.
  const isTypedWithAlt = altKey && /^[[\]/?]$/.test(key);
  if (metaKey || defaultPrevented || ((ctrlKey || altKey) && !isTypedWithAlt)) return false;
  if (document.querySelector("dialog[open], :popover-open")) return false;
  if (!(target instanceof Element)) return true;
  if (target.matches(TEXT_ENTRY)) return false;
  if (key === "Enter" || key === " ") return !target.matches(OWNS_ENTER);
  return !(/^(Arrow|Page|Home|End)/.test(key) && target.matches(OWNS_ARROWS));
}

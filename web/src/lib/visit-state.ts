import { type RefCallback, useCallback, useReducer } from "react";
import { currentVisit } from "./router.tsx";

/** State that belongs to one visit of a page, such as folds and scroll positions, and that Back restores. */

const MAX_VISITS = 100;
const USER_INPUT = ["wheel", "pointerdown", "keydown"];

const visits = new Map<string, Map<string, unknown>>();

export function visitState(): Map<string, unknown> {
  const state = visits.get(currentVisit()) ?? new Map<string, unknown>();
  visits.set(currentVisit(), state);
  if (visits.size > MAX_VISITS) visits.delete(visits.keys().next().value as string);
  return state;
}

export function useVisitState<Value>(name: string, initial: Value): [Value, (value: Value) => void] {
  const [, redraw] = useReducer((draws: number) => draws + 1, 0);
  const state = visitState();
  function set(value: Value) {
    state.set(name, value);
    redraw();
  }
  return [state.has(name) ? (state.get(name) as Value) : initial, set];
}

export function savedScroll(name: string): number | undefined {
  return visitState().get(`scroll ${name}`) as number | undefined;
}

/** The ref for an element whose scroll position is kept under `name`. Under a new name, it starts at its top. */
export function useSavedScroll(name: string): RefCallback<HTMLElement> {
  return useCallback(
    (element) => {
      if (!element) return;
      const state = visitState();
      const detached = new AbortController();
      const { signal } = detached;
      // The content may arrive later, so the position is set again until it is reached or the user takes over.
      let wanted = savedScroll(name);
      const observer = new MutationObserver(restore);
      function stopRestoring() {
        wanted = undefined;
        observer.disconnect();
      }
      function restore() {
        if (!element || wanted === undefined) return stopRestoring();
        element.scrollTop = wanted;
        if (element.scrollTop >= wanted - 1) stopRestoring();
      }
      const save = () => wanted === undefined && state.set(`scroll ${name}`, element.scrollTop);

      observer.observe(element, { subtree: true, childList: true, attributes: true });
      restore();
      for (const type of USER_INPUT) window.addEventListener(type, stopRestoring, { signal, passive: true });
      element.addEventListener("scroll", save, { signal });
      return () => {
        detached.abort();
        observer.disconnect();
        element.scrollTop = 0;
      };
    },
    [name],
  );
}

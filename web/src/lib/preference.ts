import { useState } from "react";

/** State that is saved in `localStorage`, if the browser allows it. */
export function usePreference<Value extends string | number>(
  name: string,
  fallback: Value,
): [Value, (value: Value) => void] {
  const key = `retake.${name}`;
  const [value, setValue] = useState<Value>(() => {
    try {
      const saved: unknown = JSON.parse(localStorage.getItem(key) ?? "null");
      return typeof saved === typeof fallback ? (saved as Value) : fallback;
    } catch {
      return fallback;
    }
  });

  function save(next: Value) {
    setValue(next);
    try {
      localStorage.setItem(key, JSON.stringify(next));
    } catch {
      // Storage is disabled, so the value lasts only until the page closes.
    }
  }
  return [value, save];
}

import { useLayoutEffect, useSyncExternalStore } from "react";
import { usePreference } from "./preference.ts";

const systemIsDark = window.matchMedia("(prefers-color-scheme: dark)");

/** The system's theme, until the user picks the other one. */
export function useTheme(): { isDark: boolean; toggle(): void } {
  const [choice, setChoice] = usePreference<string>("theme", "system");
  const system = useSyncExternalStore(onSystemChange, () => (systemIsDark.matches ? "dark" : "light"));
  const theme = choice === "system" ? system : choice;
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);

  const other = theme === "dark" ? "light" : "dark";
  return { isDark: theme === "dark", toggle: () => setChoice(other === system ? "system" : other) };
}

function onSystemChange(listener: () => void): () => void {
  systemIsDark.addEventListener("change", listener);
  return () => systemIsDark.removeEventListener("change", listener);
}

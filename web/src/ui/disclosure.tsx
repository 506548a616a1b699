import type { ReactNode } from "react";
import { useVisitState } from "../lib/visit-state.ts";

interface Props {
  /** Its state is kept under this name. */
  name: string;
  summary: ReactNode;
  startsOpen?: boolean;
  children: ReactNode;
}

/** Its children are drawn, and so fetched, only while it is open. */
export function Disclosure({ name, summary, startsOpen = false, children }: Props) {
  const [isOpen, setOpen] = useVisitState(`open ${name}`, startsOpen);
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary className="clip">{summary}</summary>
      {isOpen && children}
    </details>
  );
}

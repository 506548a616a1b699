import { CircleAlert, type LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { startedAt } from "../../../src/analysis/started-at.ts";
import type { RunSummary } from "../../../src/analysis/types.ts";
import { ago, moment, runTitle, shortId } from "../lib/format.ts";
import { useSavedScroll } from "../lib/visit-state.ts";

export type Tone = "model" | "tool" | "other" | "accent" | "good" | "bad" | "warn";

const STATUSES: Record<RunSummary["status"], { label: string; tone: Tone }> = {
  running: { label: "Running", tone: "accent" },
  completed: { label: "Completed", tone: "good" },
  failed: { label: "Failed", tone: "bad" },
  interrupted: { label: "Interrupted", tone: "warn" },
};

export const STATUS_CHOICES = Object.entries(STATUSES).map(([value, { label }]) => ({ value, label }));

export function RunStatus({ status }: { status: RunSummary["status"] }) {
  const { label, tone } = STATUSES[status];
  return (
    <span className="status" data-tone={tone} data-status={status}>
      {label}
    </span>
  );
}

/** Left out where it would repeat the run's title. */
export function RunId({ run }: { run: RunSummary }) {
  const id = shortId(run.id);
  return runTitle(run) !== id && <code className="soft">{id}</code>;
}

export function Started({ run, className }: { run: RunSummary; className?: string }) {
  const time = startedAt(run);
  return (
    <span
      className={`soft figure ${className ?? ""}`}
      title={time ? moment(time) : "Its source has no times"}
    >
      {ago(time)}
    </span>
  );
}

export function RunLabels({ run }: { run: RunSummary }) {
  return (
    <>
      {run.tags.map((tag) => (
        <Badge key={tag} title={tag}>
          {tag}
        </Badge>
      ))}
      <Scores run={run} />
    </>
  );
}

export function Scores({ run }: { run: RunSummary }) {
  return run.scores.map(({ name, value, comment }) => (
    <Badge key={name} tone="accent" title={comment ?? name}>
      {name} {value}
    </Badge>
  ));
}

export function Badge({
  tone = "other",
  title,
  children,
}: {
  tone?: Tone;
  title?: string;
  children: ReactNode;
}) {
  return (
    <span className="badge" data-tone={tone} title={title}>
      {children}
    </span>
  );
}

export function Figures({ children }: { children: ReactNode }) {
  return <dl className="figures">{children}</dl>;
}

export function Figure({
  label,
  title,
  children,
}: {
  label: string;
  title?: string | undefined;
  children: ReactNode;
}) {
  return (
    <div title={title}>
      <dt>{label}</dt>
      <dd className="figure">{children}</dd>
    </div>
  );
}

interface NoteProps {
  icon: LucideIcon;
  tone: Tone;
  title: ReactNode;
  role?: "alert" | "status";
  children?: ReactNode;
}

export function Note({ icon: Icon, tone, title, role, children }: NoteProps) {
  return (
    <div className="note" data-tone={tone} role={role}>
      <Icon className="toned" />
      <div>
        <div className="note-title">{title}</div>
        {children}
      </div>
    </div>
  );
}

export function Problem({ error }: { error: { message: string; hint?: string | undefined } }) {
  return (
    <Note icon={CircleAlert} tone="bad" role="alert" title={<WithCode text={error.message} />}>
      {error.hint && <WithCode text={error.hint} />}
    </Note>
  );
}

/** Retake's own messages put commands between backticks. */
export function WithCode({ text }: { text: string }) {
  const pieces = text.split(/`([^`\n]+)`/);
  return (
    <span className="lines">
      {pieces.map((piece, index) => (index % 2 ? <code key={index}>{piece}</code> : piece))}
    </span>
  );
}

/** Focusable, so that the keyboard can scroll it. Its position is kept under `name`. */
export function ScrollPane({ name, ...props }: { name: string } & ComponentProps<"section">) {
  const ref = useSavedScroll(name);
  // biome-ignore lint/a11y/noNoninteractiveTabindex: WCAG requires that a scrollable region can take the focus
  return <section ref={ref} tabIndex={0} data-scrolls {...props} />;
}

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Section({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ReactNode;
  children: ReactNode;
}) {
  return (
    <section className="section">
      <div className="section-title cluster">
        <h3>{title}</h3>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

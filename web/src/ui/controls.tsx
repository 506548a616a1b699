import { Check, ChevronDown, Copy, type LucideIcon, Search } from "lucide-react";
import { type ComponentProps, type KeyboardEvent, useEffect, useId, useRef, useState } from "react";
import { count, plural } from "../../../src/base/format.ts";
import { classes } from "../lib/format.ts";
import { useKeys } from "../lib/keys.ts";

const COPIED_MS = 1500;

type ButtonProps = ComponentProps<"button">;

export function Button({
  icon: Icon,
  primary,
  className,
  children,
  ...props
}: { icon?: LucideIcon; primary?: boolean } & ButtonProps) {
  return (
    <button type="button" className={classes("button", primary && "primary", className)} {...props}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({
  icon: Icon,
  label,
  className,
  ...props
}: { icon: LucideIcon; label: string } & ButtonProps) {
  return (
    <button
      type="button"
      className={classes("icon-button", className)}
      aria-label={label}
      title={label}
      {...props}
    >
      <Icon />
    </button>
  );
}

export function CopyButton({ label, text }: { label: string; text: () => string }) {
  const [isCopied, setCopied] = useState(false);
  useEffect(() => {
    if (!isCopied) return;
    const timer = setTimeout(() => setCopied(false), COPIED_MS);
    return () => clearTimeout(timer);
  }, [isCopied]);

  // Pages served without TLS from another machine have no clipboard.
  if (!navigator.clipboard) return null;
  const copy = () => navigator.clipboard.writeText(text()).then(() => setCopied(true));
  return <IconButton icon={isCopied ? Check : Copy} label={isCopied ? "Copied" : label} onClick={copy} />;
}

export interface Choice<Value> {
  value: Value;
  label: string;
  count?: number | undefined;
}

interface ChoiceProps<Value> {
  label: string;
  choices: readonly Choice<Value>[];
  value: Value;
  onChange(value: Value): void;
}

export function Segmented<Value extends string>({ label, choices, value, onChange }: ChoiceProps<Value>) {
  return (
    <fieldset className="segmented" aria-label={label}>
      {choices.map((choice) => (
        <button
          key={choice.value}
          type="button"
          aria-pressed={choice.value === value}
          onClick={() => onChange(choice.value)}
        >
          <ChoiceLabel {...choice} />
        </button>
      ))}
    </fieldset>
  );
}

export function Tabs<Value extends string>({ label, choices, value, onChange }: ChoiceProps<Value>) {
  function moveByArrow(event: KeyboardEvent<HTMLElement>, index: number) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    const next =
      event.currentTarget.parentElement?.children[(index + move + choices.length) % choices.length];
    if (!(next instanceof HTMLElement)) return;
    next.focus();
    next.click();
  }

  return (
    <div className="tabs" role="tablist" aria-label={label}>
      {choices.map((choice, index) => (
        <button
          key={choice.value}
          type="button"
          role="tab"
          aria-selected={choice.value === value}
          tabIndex={choice.value === value ? 0 : -1}
          onClick={() => onChange(choice.value)}
          onKeyDown={(event) => moveByArrow(event, index)}
        >
          <ChoiceLabel {...choice} />
        </button>
      ))}
    </div>
  );
}

function ChoiceLabel(choice: Choice<string>) {
  return (
    <>
      {choice.label} {choice.count !== undefined && <span className="tally">{count(choice.count)}</span>}
    </>
  );
}

/** The empty value means that nothing is chosen, and shows the label. */
export function Select({ label, choices, value, onChange }: ChoiceProps<string>) {
  const isListed = value === "" || choices.some((choice) => choice.value === value);
  return (
    <span className={classes("select", value !== "" && "chosen")}>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
        <option value="">{label}</option>
        {!isListed && <option>{value}</option>}
        {choices.map((choice) => (
          <option key={choice.value} value={choice.value}>
            {choice.count === undefined ? choice.label : `${choice.label} (${count(choice.count)})`}
          </option>
        ))}
      </select>
      <ChevronDown />
    </span>
  );
}

/** A menu that takes typing. A listed value applies at once, and any other on Enter or on leaving the box. */
export function ComboBox({
  label,
  choices,
  value,
  onChange,
  onType,
}: ChoiceProps<string> & { onType(text: string): void }) {
  const list = useId();
  const [typed, setTyped] = useState<string>();

  function type(text: string) {
    setTyped(text);
    onType(text);
    if (text === "" || choices.some((choice) => choice.value === text)) onChange(text);
  }

  function finish() {
    if (typed !== undefined && typed !== value) onChange(typed);
    setTyped(undefined);
    onType("");
  }

  return (
    <span className={classes("select", value !== "" && "chosen")}>
      <input
        list={list}
        aria-label={label}
        placeholder={label}
        spellCheck={false}
        value={typed ?? value}
        onChange={(event) => type(event.target.value)}
        onKeyDown={(event) => event.key === "Enter" && finish()}
        onBlur={finish}
      />
      <datalist id={list}>
        {choices.map((choice) => (
          <option key={choice.value} value={choice.value} label={plural(choice.count ?? 0, "run")} />
        ))}
      </datalist>
      <ChevronDown />
    </span>
  );
}

/** `/` focuses the box from anywhere on the page. Enter and the down arrow move the focus out of it. */
export function SearchBox({ label, value, onChange }: Omit<ChoiceProps<string>, "choices">) {
  const input = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => input.current?.select() });

  function leave(event: KeyboardEvent<HTMLInputElement>) {
    if (event.key === "Escape") onChange("");
    if (["Escape", "Enter", "ArrowDown"].includes(event.key)) event.currentTarget.blur();
  }

  return (
    <label className="search-box">
      <Search />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        spellCheck={false}
        value={value}
        onChange={(event) => onChange(event.target.value)}
        onKeyDown={leave}
      />
      <kbd aria-hidden>/</kbd>
    </label>
  );
}

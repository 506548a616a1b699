import { useVirtualizer } from "@tanstack/react-virtual";
import { type ComponentProps, type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { savedScroll, useSavedScroll, visitState } from "../lib/visit-state.ts";

const ROW_HEIGHT = 28;

interface Props<Item> {
  role: "tree" | "listbox";
  label: string;
  items: readonly Item[];
  /** The index of the selected item, which is kept in view, or -1. */
  position: number;
  onSelect(item: Item): void;
  itemProps(item: Item): ComponentProps<"div">;
  children(item: Item): ReactNode;
}

/** Draws only the rows in view. It is one tab stop; the page's keys move the selection. */
export function VirtualList<Item>({
  role,
  label,
  items,
  position,
  onSelect,
  itemProps,
  children,
}: Props<Item>) {
  const scroller = useRef<HTMLDivElement>(null);
  const keepScroll = useSavedScroll(label);
  useLayoutEffect(() => keepScroll(scroller.current), [keepScroll]);
  const selectedId = useId();
  const virtual = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    initialOffset: () => savedScroll(label) ?? 0,
    overscan: 8,
    scrollPaddingStart: ROW_HEIGHT * 2,
    scrollPaddingEnd: ROW_HEIGHT * 2,
  });
  useLayoutEffect(() => {
    // After Back, the list stays where it was left, even if that is away from the selection.
    const state = visitState();
    if (position < 0 || state.get(`position ${label}`) === position) return;
    state.set(`position ${label}`, position);
    const { startIndex = -1, endIndex = -1 } = virtual.range ?? {};
    const isNear = position >= startIndex - 1 && position <= endIndex + 1;
    virtual.scrollToIndex(position, { align: isNear ? "auto" : "center" });
  }, [virtual, position, label]);

  const inView = virtual.getVirtualItems();
  const list: ComponentProps<"div"> = {
    role: items.length > 0 ? role : "group",
    tabIndex: 0,
    "aria-label": label,
    "aria-activedescendant": inView.some(({ index }) => index === position) ? selectedId : undefined,
  };
  return (
    <div ref={scroller} className="virtual-list" {...list}>
      <div style={{ height: virtual.getTotalSize(), paddingTop: inView[0]?.start }}>
        {inView.map(({ index }) => {
          const item = items[index] as Item;
          const row: ComponentProps<"div"> = {
            id: index === position ? selectedId : undefined,
            role: role === "tree" ? "treeitem" : "option",
            "aria-selected": index === position,
            onClick: () => onSelect(item),
            ...itemProps(item),
          };
          return (
            <div key={index} {...row}>
              {children(item)}
            </div>
          );
        })}
      </div>
    </div>
  );
}

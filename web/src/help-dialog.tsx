import { Dialog } from "./ui/dialog.tsx";
import { Section } from "./ui/display.tsx";

const SHORTCUTS: Record<string, [keys: string, does: string][]> = {
  Move: [
    ["j ↓", "Next step or run"],
    ["k ↑", "Previous step or run"],
    ["] [", "Next, previous model call"],
    ["n p", "Next, previous problem or difference"],
    ["Home End", "First, last step"],
    ["Space", "Play or pause"],
  ],
  Narrow: [
    ["/", "Search"],
    ["← →", "Fold, unfold a sub-agent"],
    ["Enter", "Open a run, or narrow to a step"],
    ["Esc", "Show all"],
  ],
  Look: [
    ["t", "Transcript"],
    ["c", "What changed since the call before"],
    ["r", "Raw request and response"],
    ["s", "Summary of the run"],
  ],
  Act: [
    ["f", "Fork from this step"],
    ["d", "Compare with another run"],
    ["?", "These shortcuts"],
  ],
};

export function HelpDialog({ onClose }: { onClose(): void }) {
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <div className="dialog-body shortcuts">
        {Object.entries(SHORTCUTS).map(([group, shortcuts]) => (
          <Section key={group} title={group}>
            <dl>
              {shortcuts.map(([keys, does]) => (
                <div key={keys} className="cluster">
                  <dt>{does}</dt>
                  <dd className="push">
                    {keys.split(" ").map((key) => (
                      <kbd key={key}>{key}</kbd>
                    ))}
                  </dd>
                </div>
              ))}
            </dl>
          </Section>
        ))}
      </div>
    </Dialog>
  );
}

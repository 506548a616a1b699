import type { FileView } from "../../../src/analysis/types.ts";
import { FileDiff } from "../content/file-diff.tsx";
import { useApi } from "../lib/queries.ts";
import { withQuery } from "../lib/router.tsx";
import { FileList } from "../run/file-list.tsx";
import { Empty, Problem, ScrollPane } from "../ui/display.tsx";

const DIFFS_AT_FIRST = 5;

/** The files that two runs left differently. */
export function ComparedFiles({ a, b }: { a: string; b: string }) {
  const source = `/file-diffs/${a}/${b}`;
  const { data, error } = useApi<{ files: FileView[] }>(source);
  return (
    <ScrollPane name="files" className="detail-body diff-detail" aria-label="Files that differ">
      {error && <Problem error={error} />}
      {data?.files.length === 0 && <Empty title="No recorded file differs" />}
      {data && (
        <FileList
          files={data.files}
          opened={DIFFS_AT_FIRST}
          detailOf={({ path }) => (
            <FileDiff
              sideBySide
              source={withQuery(`${source}/file`, { path })}
              names={["On the left", "On the right"]}
            />
          )}
        />
      )}
    </ScrollPane>
  );
}

import type { FileView } from "../../../src/analysis/types.ts";
import { plural } from "../../../src/base/format.ts";
import type { FolderView } from "../../../src/server/api-types.ts";
import { FileBefore, FileDiff } from "../content/file-diff.tsx";
import { isExport } from "../lib/embedded.ts";
import { useApi } from "../lib/queries.ts";
import { withQuery } from "../lib/router.tsx";
import { Empty, Problem, Section } from "../ui/display.tsx";
import { FileList } from "./file-list.tsx";

const DIFFS_AT_FIRST = 5;

interface Place {
  run: string;
  step: number;
}

const sourceOf = ({ run, step }: Place, path: string) => withQuery(`/runs/${run}/file`, { step, path });

/** An exported page holds no file contents, so it only lists the changes. */
export function ChangedFiles({ files, ...place }: Place & { files: FileView[] }) {
  return (
    <FileList
      name={`changed ${place.step}`}
      files={files}
      opened={DIFFS_AT_FIRST}
      detailOf={({ path }) =>
        !isExport && <FileDiff source={sourceOf(place, path)} names={["Before", "After"]} />
      }
    />
  );
}

/** The working folder as the step found it. */
export function Folder(place: Place) {
  const { data, error } = useApi<FolderView>(withQuery(`/runs/${place.run}/folder`, { step: place.step }));
  if (!data) return error && <Problem error={error} />;
  if (data.files.length === 0) return <Empty title="No file is known at this step" />;
  const recorded = data.files.filter(({ isRecorded }) => isRecorded);
  const others = data.files.filter(({ isRecorded }) => !isRecorded);
  return (
    <>
      {recorded.length > 0 && (
        <Section title="As this step found them">
          <FileList
            name="folder"
            files={recorded}
            detailOf={({ path }) => <FileBefore source={sourceOf(place, path)} />}
          />
        </Section>
      )}
      {others.length > 0 && (
        <Section
          title="Not changed by the run"
          aside="Named by its commit or by today's folder, with no content"
        >
          <FileList name="others" files={others} />
        </Section>
      )}
      {data.omitted > 0 && <p className="soft">And {plural(data.omitted, "more file")}.</p>}
    </>
  );
}

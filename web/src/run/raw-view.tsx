import type { ReactNode } from "react";
import type { RawBody, RawExchange } from "../../../src/analysis/types.ts";
import { bytes, count } from "../../../src/base/format.ts";
import type { StepDetail } from "../../../src/server/api-types.ts";
import type { HeaderList } from "../../../src/tape/events.ts";
import { LongCode } from "../content/code.tsx";
import { comparable } from "../content/text-diff.tsx";
import { useApi } from "../lib/queries.ts";
import { CopyButton } from "../ui/controls.tsx";
import { Problem, Section } from "../ui/display.tsx";

/** The raw HTTP request and response. A step that has none is shown as its JSON. */
export function RawView({ run, detail: { step } }: { run: string; detail: StepDetail }) {
  const path = `/runs/${run}/steps/${step.n}`;
  const isImportedCall = step.kind === "model" && step.url === undefined;
  const { data: raw, error } = useApi<RawExchange | null>(`${path}/raw`);
  const context = useApi<StepDetail>(isImportedCall ? `${path}?whole=true` : undefined).data?.context;

  if (error) return <Problem error={error} />;
  if (raw === undefined || (isImportedCall && !context)) return null;
  if (raw === null) {
    const { model, messages, tools, settings } = context ?? {};
    return (
      <>
        {context && (
          <Part
            title="Request, as imported"
            body={{ text: JSON.stringify({ model, messages, tools, settings }) }}
          />
        )}
        <Part title="Step" body={{ text: JSON.stringify(step) }} />
      </>
    );
  }

  const { request, original, response } = raw;
  return (
    <>
      <Part
        title="Request"
        line={`${request.method} ${request.url}`}
        headers={request.headers}
        body={request.body}
      />
      {response && (
        <Part title="Response" line={response.status} headers={response.headers} body={response.body} />
      )}
      {response?.trailers && <Part title="Trailers" body={{ text: headerText(response.trailers) }} />}
      {original && (
        <Part title="Request before the fork changed it" line={original.url} body={original.body} />
      )}
    </>
  );
}

function headerText(headers: HeaderList): string {
  return headers.map((header) => header.join(": ")).join("\n");
}

interface PartProps {
  title: string;
  line?: ReactNode;
  headers?: HeaderList;
  body: RawBody | null;
}

/** JSON is indented for reading. The copy is the exact text. */
function Part({ title, line, headers = [], body }: PartProps) {
  const exact = body && ("text" in body ? body.text : body.base64);
  const shown = exact && comparable(exact);
  const aside = (
    <>
      <code className="clip">{line}</code>
      {body && "base64" in body && <span>in base64</span>}
      {body?.omittedBytes && <span>without its last {bytes(body.omittedBytes)}</span>}
      {exact && <CopyButton label={`Copy: ${title}`} text={() => exact} />}
    </>
  );
  return (
    <Section title={title} aside={aside}>
      {headers.length > 0 && (
        <details>
          <summary className="soft">
            Headers <span className="tally">{count(headers.length)}</span>
          </summary>
          <LongCode text={headerText(headers)} />
        </details>
      )}
      {shown ? (
        <LongCode text={shown} language={shown === exact ? undefined : "json"} lines={26} />
      ) : (
        <p className="soft">No body</p>
      )}
    </Section>
  );
}

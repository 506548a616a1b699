import { useSession } from "../lib/session.ts";
import { CopyButton } from "../ui/controls.tsx";
import { ImportButton } from "./import-zone.tsx";

export function FirstRun() {
  const session = useSession().data;
  const isTeam = session?.isSignedIn;
  const endpoint = `export OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`;
  return (
    <div className="first-run">
      <h1>No runs yet</h1>
      <p className="soft">A run appears here as soon as it starts.</p>

      <h2>Record an agent</h2>
      <p className="soft">
        Put <code>retake record --</code> before the command that starts it. Its code stays as it is.
      </p>
      {isTeam && <Command text={`export RETAKE_URL=${location.origin} RETAKE_KEY=rtk_…`} />}
      <Command text="retake record -- node agent.js" />

      {isTeam ? (
        <>
          <h2>Share what is recorded already</h2>
          <p className="soft">With the same two variables. Sending takes a key that may write.</p>
          <Command text="retake push --all" />
        </>
      ) : (
        <>
          <h2>Try the demo</h2>
          <p className="soft">
            A support agent with a bug and a scripted model. It needs no key and no network.
          </p>
          <Command text="retake demo" />
        </>
      )}

      <h2>Send OpenTelemetry traces</h2>
      <p className="soft">Point any OTLP/HTTP exporter at this server.</p>
      <Command text={endpoint} />
      {isTeam && <Command text='export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20$RETAKE_KEY"' />}

      {session?.canWrite && (
        <>
          <h2>Import a run</h2>
          <div className="cluster">
            <p className="soft">Drop a tape, a trace or a coding agent's log on this page.</p>
            <span className="push" />
            <ImportButton />
          </div>
        </>
      )}
    </div>
  );
}

function Command({ text }: { text: string }) {
  return (
    <div className="command cluster">
      <code>{text}</code>
      <CopyButton label="Copy the command" text={() => text} />
    </div>
  );
}

import type { Command } from "commander";
import { RetakeError, systemCode } from "../../base/errors.ts";
import type { Store } from "../../storage/store.ts";
import type { UiPlace } from "../../storage/ui-link.ts";
import { parsePort } from "../quantities.ts";
import { stopSignal } from "../stop-signal.ts";
import { print, say, sayFault } from "../terminal.ts";

const DEFAULT_PORT = 7382;

export function addUiCommand(program: Command): void {
  program
    .command("ui")
    .description("look at runs in the browser, and take in OpenTelemetry traces")
    .argument("[run]", "the run to link to")
    .option(
      "--port <port>",
      `the port on 127.0.0.1, or 0 for any (default: ${DEFAULT_PORT}, or any if that is taken)`,
      parsePort,
    )
    .option("--open", "open the browser")
    .action(async (run: string | undefined, options: { port?: number; open?: boolean }) => {
      const { Store } = await import("../../storage/store.ts");
      const { storedRunId } = await import("../../services/stored-run-id.ts");
      const store = new Store();
      await serveUi({ store, ...options, place: { run: run && storedRunId(store, run) } });
    });
}

interface UiOptions {
  store: Store;
  port?: number | undefined;
  open?: boolean | undefined;
  place?: UiPlace;
}

/** Prints the link, and serves until the user stops it. */
export async function serveUi({ store, port, open, place = {} }: UiOptions): Promise<void> {
  const { linkTo } = await import("../../storage/ui-link.ts");
  const { openBrowser } = await import("../open-browser.ts");
  const server = await startServer(store, port);
  const stopped = stopSignal();
  const link = linkTo(server, place);
  await print(link);
  say(`Serving ${store.dir}, and taking OTLP at /v1/traces and /v1/logs. Ctrl-C stops it.`);
  const cleanUp = open ? openBrowser(link, store.dir) : undefined;
  await stopped;
  cleanUp?.();
  await server.close();
}

async function startServer(store: Store, port: number | undefined) {
  const { startLocalServer } = await import("../../server/local-server.ts");
  try {
    return await startLocalServer(store, { port: port ?? DEFAULT_PORT, onFault: sayFault });
  } catch (error) {
    const isTaken = error instanceof RetakeError && systemCode(error.cause) === "EADDRINUSE";
    if (!isTaken || port !== undefined) throw error;
    say(`${error.message}, so a free one is taken instead.`);
    return startLocalServer(store, { port: 0, onFault: sayFault });
  }
}

import { type Command, Option } from "commander";
import { RetakeError } from "../../base/errors.ts";
import { parseCount, parseDuration, parsePort, parseSize } from "../quantities.ts";

const DEFAULT_PORT = 7383;

const serving = () => import("../serve-actions.ts");
const sharing = () => import("../share-actions.ts");

const database = () =>
  new Option("--db <url>", "postgres://… for PostgreSQL or CockroachDB (default: the local store)").env(
    "RETAKE_DB",
  );

export function addTeamCommands(program: Command): void {
  program
    .command("serve")
    .description("run a team server: the web app, the API and OTLP intake, behind access keys")
    .addOption(database())
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <port>", "the port, or 0 for any", parsePort, DEFAULT_PORT)
    .option("--max-body <size>", "the largest request, after decompression (default: 64MiB)", parseSize)
    .option("--rate-limit <count>", "requests a second, for each key on each replica", parseCount, 1000)
    .option("--retention <age>", "remove runs this long after their last write, such as 90d", parseDuration)
    .action(async (options) => (await serving()).serve(options));

  const keys = program.command("keys").description("manage a team server's access keys");
  keys
    .command("create")
    .description("make a key and print it; it is shown only once")
    .addOption(database())
    .requiredOption("--project <name>", "the project that it gives access to")
    .addOption(new Option("--role <role>", "what it may do").choices(["read", "write"]).makeOptionMandatory())
    .option("--label <text>", "who or what it is for")
    .option("--json", "print the key with its id")
    .action(async (options) => (await serving()).createKey(options));
  keys
    .command("list")
    .description("list keys by their ids")
    .addOption(database())
    .option("--json", "print them as JSON")
    .action(async (options) => (await serving()).listKeys(options));
  keys
    .command("revoke")
    .description("revoke a key, and end the sessions opened with it")
    .argument("<key>", "its id, or the key itself")
    .addOption(database())
    .option("--json", "print which key it was")
    .action(async (key: string, options) => (await serving()).revokeKey(key, options));

  program
    .command("push")
    .description("send runs, with those they started, to the team server at RETAKE_URL")
    .argument("[run...]", "an id, a prefix, a name or `last`")
    .option("--all", "send every run, or part of one, that the server lacks")
    .option("--force", "replace a different tape of the same run")
    .option("--json", "print what was sent as JSON")
    .action(async (runs: string[], options: { all?: boolean }) => {
      if (runs.length > 0 === Boolean(options.all)) {
        const hint = "For example `retake push last`, or `retake push --all`.";
        throw new RetakeError("bad_usage", "push takes either runs or --all", { hint });
      }
      await (await sharing()).push(runs, options);
    });

  program
    .command("pull")
    .description("fetch runs, with those they started, from the team server at RETAKE_URL")
    .argument("<run...>", "an id, a prefix, a name or `last`, as the server knows them")
    .option("--force", "replace a different tape of the same run")
    .option("--json", "print what was fetched as JSON")
    .action(async (runs: string[], options) => (await sharing()).pull(runs, options));
}

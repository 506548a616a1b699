// Real database servers for tests and benchmarks, on loopback and on free ports. Vitest is not needed here.
import { spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  existsSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pg from "pg";

const TOOLS = fileURLToPath(new URL("../../.tools", import.meta.url));
const DEBIAN_POSTGRES = "/usr/lib/postgresql";
const START_LIMIT_MS = 90_000;
const isRoot = process.getuid?.() === 0;

const ENGINES = {
  postgres: { program: "initdb", conda: "postgresql", debian: "postgresql" },
  mysql: { program: "mysqld", conda: "mysql-server", debian: "mariadb-server-core" },
  redis: { program: "redis-server", conda: "redis-server", debian: "redis-server" },
  cockroach: { program: "cockroach", conda: "go-cockroach" },
};

/** The folder of an engine's programs, or `undefined`. CockroachDB counts only with RETAKE_TEST_COCKROACH=1. */
export function find(engine) {
  if (!isWanted(engine)) return undefined;
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES).sort((a, b) => b - a) : [];
  const folders = [
    ...(process.env.PATH ?? "").split(delimiter),
    ...versions.map((version) => join(DEBIAN_POSTGRES, version, "bin")),
    "/usr/sbin",
    join(TOOLS, engine, "bin"),
  ];
  return folders.find((folder) => existsSync(join(folder, ENGINES[engine].program)));
}

/** Installs what the database suites need and is missing. Returns a sentence for each suite that must be left out. */
export function findOrInstallDatabases() {
  const missing = Object.keys(ENGINES).filter(
    (engine) => isWanted(engine) && !find(engine) && !install(engine),
  );
  return missing.map(
    (engine) => `The ${engine} suites: put \`${ENGINES[engine].program}\` on PATH, or install micromamba.`,
  );
}

function isWanted(engine) {
  return engine !== "cockroach" || process.env.RETAKE_TEST_COCKROACH === "1";
}

function install(engine) {
  const { conda, debian } = ENGINES[engine];
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  const run = (command, ...args) => spawnSync(command, args, { env, stdio: ["ignore", 2, 2] }).status === 0;
  // Root's folders may be closed to the user that PostgreSQL runs as, so root gets the system's package.
  if (debian && isRoot && run("apt-get", "update", "-qq")) {
    run("apt-get", "install", "-qq", "--no-install-recommends", debian);
  }
  if (!find(engine))
    run("micromamba", "create", "-qy", "-p", join(TOOLS, engine), "-c", "conda-forge", conda);
  return find(engine) !== undefined;
}

export async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Runs one statement, or a script, on a connection of its own. */
export async function query(url, text, values) {
  if (url.startsWith("mysql:")) return queryMysql(url, text, values);
  if (url.startsWith("redis:")) return queryRedis(url, text, values);
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 5000 });
  client.on("error", () => {});
  try {
    await client.connect();
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

async function queryMysql(uri, text, values) {
  const mysql = createRequire(new URL("../sdks/", import.meta.url))("mysql2/promise");
  const connection = await mysql.createConnection({ uri, multipleStatements: true });
  connection.on("error", () => {});
  try {
    return (await connection.query(text, values))[0];
  } finally {
    await connection.end();
  }
}

/** `text` is a command with its arguments, parted by spaces. */
async function queryRedis(url, text, values = []) {
  const Redis = createRequire(new URL("../sdks/", import.meta.url))("ioredis-5");
  const client = new Redis(url, { retryStrategy: null }).on("error", () => {});
  try {
    return await client.call(...text.split(" "), ...values);
  } finally {
    if (client.status !== "end") client.disconnect();
  }
}

/** One server process, which can be killed and started again on the same data. */
function serverProcess(program, args, { dir, url, stopSignal, ...options }) {
  const logPath = join(dir, `${new URL(url).port}.log`);
  const log = openSync(logPath, "a");
  let child;
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  process.on("exit", () => child?.kill(stopSignal));
  return {
    url,
    spawn() {
      child = spawn(program, args, { cwd: dir, stdio: ["ignore", log, log], ...options });
    },
    async ready() {
      for (const deadline = Date.now() + START_LIMIT_MS; isRunning() && Date.now() < deadline; ) {
        if (await query(url, url.startsWith("redis:") ? "ping" : "select 1").catch(() => false)) return;
        await sleep(50);
      }
      throw new Error(`${program} did not start:\n${readFileSync(logPath, "utf8")}`);
    },
    async kill() {
      if (isRunning()) await Promise.all([once(child, "exit"), child.kill(stopSignal)]);
    },
  };
}

function cluster(dir, nodes) {
  return {
    nodes,
    /** A new empty database, as one URL for each node. */
    async createDatabase() {
      const name = `test_${randomBytes(6).toString("hex")}`;
      await query(nodes[0].url, `create database ${name}`);
      return nodes.map(({ url }) => new URL(`/${name}`, url).href);
    },
    async stop() {
      await Promise.all(nodes.map((node) => node.kill()));
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export async function startPostgres() {
  const bin = find("postgres");
  const dir = mkdtempSync(join(tmpdir(), "retake-postgres-"));
  // PostgreSQL refuses to run as root.
  const user = isRoot ? { uid: 65534, gid: 65534 } : {};
  if (isRoot) chownSync(dir, user.uid, user.gid);

  const data = join(dir, "data");
  const setup = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
  const { status, stderr, error } = spawnSync(join(bin, "initdb"), setup, { ...user, cwd: dirname(data) });
  if (status !== 0) throw new Error(`initdb failed: ${error ?? stderr}`);

  const port = await freePort();
  const node = serverProcess(join(bin, "postgres"), ["-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""], {
    ...user,
    dir,
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    // Ends every one of its processes at once, with no checkpoint: the next start is a crash recovery.
    stopSignal: "SIGQUIT",
  });
  node.spawn();
  await node.ready();
  return cluster(dir, [node]);
}

/** MariaDB, as Debian has it, or else MySQL. */
export async function startMysql() {
  const bin = find("mysql");
  const program = join(bin, "mysqld");
  const dir = mkdtempSync(join(tmpdir(), "retake-mysql-"));
  const data = join(dir, "data");
  const setup = ["--no-defaults", `--datadir=${data}`, ...(isRoot ? ["--user=root"] : [])];
  const isMariadb = existsSync(join(bin, "mariadbd"));
  if (isMariadb) setup.push("--debug-no-sync", "--innodb-log-file-size=4M", "--character-set-server=utf8mb4");
  else setup.push("--mysqlx=OFF", "--log-bin-trust-function-creators");
  const { status, stderr, error } = isMariadb
    ? spawnSync("mariadb-install-db", [
        ...setup,
        "--skip-test-db",
        "--auth-root-authentication-method=normal",
      ])
    : spawnSync(program, [...setup, "--initialize-insecure"]);
  if (status !== 0) throw new Error(`The data folder of mysqld could not be made: ${error ?? stderr}`);

  const port = await freePort();
  const address = ["--bind-address=127.0.0.1", `--port=${port}`, `--socket=${join(dir, "socket")}`];
  const small = ["--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=0"];
  const node = serverProcess(program, [...setup, ...address, ...small], {
    dir,
    url: `mysql://root@127.0.0.1:${port}/`,
    stopSignal: "SIGKILL",
  });
  node.spawn();
  await node.ready();
  return cluster(dir, [node]);
}

/** With `cluster`, the one node serves every slot. With `sentinelOf`, it is a sentinel for that server, as `main`. */
export async function startRedis({ password, cluster = false, sentinelOf } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "retake-redis-"));
  const port = await freePort();
  const settings = [
    `bind 127.0.0.1\nport ${port}`,
    sentinelOf ? `sentinel monitor main 127.0.0.1 ${sentinelOf.port} 1` : 'save ""',
    password && `requirepass ${password}`,
    cluster && `cluster-enabled yes\ncluster-port ${await freePort()}\ncluster-announce-ip 127.0.0.1`,
  ];
  writeFileSync(join(dir, "redis.conf"), settings.filter(Boolean).join("\n"));
  const url = `redis://${password ? `:${password}@` : ""}127.0.0.1:${port}`;
  const args = ["redis.conf", ...(sentinelOf ? ["--sentinel"] : [])];
  const node = serverProcess(join(find("redis"), "redis-server"), args, { dir, url, stopSignal: "SIGKILL" });
  node.spawn();
  await node.ready();
  if (cluster) await query(url, "cluster addslotsrange 0 16383");
  while (cluster && !(await query(url, "cluster info")).includes("cluster_state:ok")) await sleep(100);
  return {
    url,
    port,
    async stop() {
      await node.kill();
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export async function startCockroach() {
  const program = join(find("cockroach"), "cockroach");
  const dir = mkdtempSync(join(tmpdir(), "retake-cockroach-"));
  const env = {
    ...process.env,
    COCKROACH_SKIP_ENABLING_DIAGNOSTIC_REPORTING: "true",
    COCKROACH_CRASH_REPORTS: "",
  };
  const addresses = (await Promise.all([freePort(), freePort(), freePort()])).map(
    (port) => `127.0.0.1:${port}`,
  );
  const nodes = addresses.map((address, index) => {
    const places = [
      `--store=${join(dir, String(index))}`,
      `--listen-addr=${address}`,
      "--http-addr=127.0.0.1:0",
    ];
    const url = `postgres://root@${address}/defaultdb`;
    const args = ["start", "--insecure", ...places, `--join=${addresses}`];
    return serverProcess(program, args, { dir, env, url, stopSignal: "SIGKILL" });
  });
  for (const node of nodes) node.spawn();

  const init = () =>
    spawnSync(program, ["init", "--insecure", `--host=${addresses[0]}`], { env }).status === 0;
  for (const deadline = Date.now() + START_LIMIT_MS; !init() && Date.now() < deadline; ) await sleep(200);
  await Promise.all(nodes.map((node) => node.ready()));

  return {
    ...cluster(dir, nodes),
    /** Until every range has three copies, losing a node may lose the cluster. */
    async replicated() {
      const lacking = "select 1 from crdb_internal.ranges_no_leases where array_length(replicas, 1) < 3";
      while ((await query(nodes[0].url, lacking)).length > 0) await sleep(250);
    },
  };
}

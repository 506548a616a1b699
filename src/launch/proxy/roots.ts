import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import tls from "node:tls";
import { attempt } from "../../base/attempt.ts";
import { beforeExitAtOnce } from "../../node/process/exit.ts";
import { unobserved } from "../../node/scope.ts";
import { createTemporaryFolder, removeTemporaryFolder, tryListing } from "../../storage/temporary-folders.ts";
import type { Authority } from "./authority.ts";

/** Each of these names a file that replaces a client's own roots. */
const REPLACING = [
  // OpenSSL, Python's ssl and httpx, Go, and Rust's native roots.
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "HTTPLIB2_CA_CERTS",
  "AWS_CA_BUNDLE",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
  "CODEX_CA_CERTIFICATE",
];
/** Each of these names a file of further roots. Bun reads Node's. */
const ADDING = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];

const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export interface Roots {
  /** The variables that make a program trust the authority too. */
  variables: Record<string, string>;
  /** What the program would have trusted: the system's roots, and those that its variables name. */
  trusted: readonly string[];
}

/** The files that give programs the authority's root beside their own. They are removed when the process ends, or by its forwarder. */
export class RootFiles {
  readonly folder: string;
  readonly #authority: Authority;
  /** By the user's own files. Most processes start all their programs with the same. */
  readonly #written = new Map<string, Roots>();

  constructor(authority: Authority, folder = createTemporaryFolder()) {
    this.folder = folder;
    this.#authority = authority;
    const remove = () => unobserved(() => removeTemporaryFolder(this.folder));
    process.on("exit", remove);
    beforeExitAtOnce.add(remove);
    mkdirSync(join(this.folder, "git"), { recursive: true });
    writeFileSync(join(this.folder, "git", authority.fileName), authority.root);
  }

  rootsFor(env: NodeJS.ProcessEnv, cwd: string): Roots {
    const files = ownFiles(env, cwd);
    const key = files.join(delimiter);
    const { variables, trusted } = this.#written.get(key) ?? this.#write(files);
    this.#written.set(key, { variables, trusted });
    // GIT_SSL_CAINFO would override `http.sslCAInfo` in the user's config, while a folder adds to it.
    const git: Roots["variables"] = env.GIT_SSL_CAPATH ? {} : { GIT_SSL_CAPATH: join(this.folder, "git") };
    return { trusted, variables: { ...variables, ...git } };
  }

  #write(files: string[]): Roots {
    const own = files.flatMap(certificatesIn);
    const trusted = [...new Set([...systemRoots(), ...own])];
    const write = (kind: string, roots: string[], names: string[]) => {
      const path = join(this.folder, `${kind}-roots-${this.#written.size}.pem`);
      writeFileSync(path, [...new Set(roots), this.#authority.root].join("\n"));
      return names.map((name) => [name, path]);
    };
    const variables = [...write("all", trusted, REPLACING), ...write("extra", own, ADDING)];
    return { trusted, variables: Object.fromEntries(variables) };
  }
}

function ownFiles(env: NodeJS.ProcessEnv, cwd: string): string[] {
  const folders = (env.SSL_CERT_DIR?.split(delimiter) ?? [])
    .filter(Boolean)
    .map((path) => resolve(cwd, path));
  return [
    ...[...REPLACING, ...ADDING].flatMap((name) => (env[name] ? resolve(cwd, env[name]) : [])),
    ...folders.flatMap((folder) => tryListing(folder).map((name) => join(folder, name))),
  ];
}

function systemRoots(): string[] {
  const bundle = SYSTEM_BUNDLES.find(existsSync);
  // Only from Node 22.15 on can the stores of macOS and Windows be read.
  const { getCACertificates } = tls as { getCACertificates?(type: "system"): string[] };
  const inStore = process.platform === "linux" ? [] : (getCACertificates?.("system") ?? []);
  return [...(bundle ? certificatesIn(bundle) : tls.rootCertificates), ...inStore];
}

/** A file that cannot be read adds nothing. */
function certificatesIn(file: string): string[] {
  return attempt(() => readFileSync(file, "latin1"))?.match(CERTIFICATE) ?? [];
}

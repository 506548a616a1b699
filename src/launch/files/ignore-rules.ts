import { existsSync, readFileSync } from "node:fs";
import { dirname, join, posix, relative, sep } from "node:path";
import ignore from "ignore";
import { findUpward } from "../../storage/store.ts";

/** Installed packages are ignored even in a folder that has no .gitignore. */
export const PACKAGE_FOLDERS = ["node_modules", ".venv", "__pycache__"];

const CREDENTIALS_FILE =
  /(^|\/)(\.env(\.(?!example|sample|template)[^/]+)?|[^/]+\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)|\.(npmrc|netrc|pypirc|pgpass|envrc|git-credentials|dev\.vars)|id_(rsa|dsa|ecdsa|ed25519)|\.?(credentials?|secrets?|auth|oauth_creds|service-account[^/]*)\.(json|ya?ml|toml)|\.(ssh|aws|kube|docker|gnupg)\/.+)$/i;

export function isCredentialsFile(path: string): boolean {
  return CREDENTIALS_FILE.test(path);
}

/** Tests paths against patterns that are written as in a .gitignore. */
export function matcherOf(patterns: readonly string[]): (path: string) => boolean {
  const rules = ignore({ allowRelativePaths: true }).add(patterns.map((one) => one.replace(/^\.\//, "/")));
  return (path) => rules.ignores(path);
}

/** The paths of a working folder that git would ignore, whether or not the folder is in a repository. */
export class IgnoreRules {
  /** The repository's root, or else the working folder. */
  readonly #top: string;
  /** From the top to the working folder, with a final slash unless it is empty. */
  readonly #prefix: string;
  /** By folder, relative to the top. */
  readonly #files = new Map<string, { text: string; rules: ignore.Ignore | undefined }>();
  readonly #folders = new Map<string, boolean>();

  constructor(root: string) {
    const dotGit = findUpward(".git", root);
    this.#top = dotGit ? dirname(dotGit) : root;
    this.#prefix = this.#top === root ? "" : `${relative(this.#top, root).replaceAll(sep, "/")}/`;
    // A scratch folder that its repository ignores is a project of its own.
    if (this.#prefix !== "" && this.#ignores(this.#prefix.slice(0, -1), true)) {
      [this.#top, this.#prefix] = [root, ""];
      this.#files.clear();
      this.#folders.clear();
    }
  }

  ignores(path: string, isFolder = false): boolean {
    return this.#ignores(this.#prefix + path, isFolder);
  }

  /** Reads the .gitignore of `folder` again, since the run may have changed it. */
  reload(folder: string): void {
    const key = posix.join(this.#prefix, folder).replace(/\/$/, "");
    if (this.#files.get(key)?.text === this.#textIn(key)) return;
    if (this.#files.delete(key)) this.#folders.clear();
  }

  #ignores(path: string, isFolder: boolean): boolean {
    const parent = posix.dirname(path);
    if (parent !== "." && this.#ignoresFolder(parent)) return true;
    if (PACKAGE_FOLDERS.includes(posix.basename(path))) return true;
    // The nearest file that has a rule for the path decides.
    for (let folder = parent; ; folder = posix.dirname(folder)) {
      const below = folder === "." ? path : path.slice(folder.length + 1);
      const verdict = this.#rulesIn(folder)?.test(isFolder ? `${below}/` : below);
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
      if (folder === ".") return false;
    }
  }

  #ignoresFolder(folder: string): boolean {
    const isIgnored = this.#folders.get(folder) ?? this.#ignores(folder, true);
    this.#folders.set(folder, isIgnored);
    return isIgnored;
  }

  #rulesIn(folder: string): ignore.Ignore | undefined {
    if (!this.#files.has(folder)) {
      const text = this.#textIn(folder);
      const rules = text ? ignore({ ignorecase: false, allowRelativePaths: true }).add(text) : undefined;
      this.#files.set(folder, { text, rules });
    }
    return this.#files.get(folder)?.rules;
  }

  #textIn(folder: string): string {
    const names = folder === "." ? [".git/info/exclude", ".gitignore"] : [".gitignore"];
    return names
      .map((name) => join(this.#top, folder, name))
      .filter(existsSync)
      .map((path) => new TextDecoder().decode(readFileSync(path)))
      .join("\n");
  }
}

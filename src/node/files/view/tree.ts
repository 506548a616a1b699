import { basename, dirname, join, parse, sep } from "node:path";

/** Where on disk a path of the view is found. */
export interface Source {
  /** The file, link or folder that has its content, mode and times. */
  backing: string;
  /** The folder that has those of its children which the tree does not list. */
  base: string;
}

export type TreeChange =
  | { type: "put"; path: string; source: Source }
  | { type: "move"; from: string; path: string; source: Source }
  | { type: "remove"; path: string };

export class TreeNode {
  name: string;
  parent: TreeNode | undefined;
  /** `undefined` where the path is as its parent's base has it, and only something below it has changed. */
  source: Source | "removed" | undefined;
  readonly children = new Map<string, TreeNode>();

  constructor(name: string, parent: TreeNode | undefined) {
    this.name = name;
    this.parent = parent;
  }

  child(name: string): TreeNode | undefined {
    return this.children.get(keyOf(name));
  }
}

/** The paths at which a view differs from the disk. Moving or removing a folder of any size changes two nodes. */
export class Tree {
  /** Its children are the roots of the file system. */
  readonly top = new TreeNode("", undefined);
  readonly #nodesOnDisk = new Map<string, TreeNode>();

  apply(change: TreeChange): void {
    if (change.type === "remove") {
      this.#remove(this.#nodeAt(change.path));
      return;
    }
    const node = this.#nodeAt(change.type === "move" ? change.from : change.path);
    if (change.type === "move") {
      this.#remove(node);
      node.parent = this.#nodeAt(dirname(change.path));
      node.parent.children.set(keyOf(basename(change.path)), node);
    }
    node.name = basename(change.path) || node.name;
    node.source = change.source;
    this.#nodesOnDisk.set(change.source.backing, node).set(change.source.base, node);
  }

  /** The path in the view of what lies at `diskPath`. It is `undefined` if the view has taken that in and removed it. */
  pathOf(diskPath: string): string | undefined {
    for (let folder = diskPath; folder !== dirname(folder); folder = dirname(folder)) {
      const node = this.#nodesOnDisk.get(folder);
      if (!node) continue;
      const path = pathTo(node);
      return path && path + diskPath.slice(folder.length);
    }
    return diskPath;
  }

  #nodeAt(path: string): TreeNode {
    const { root } = parse(path);
    let node = this.top;
    for (const name of [root, ...path.slice(root.length).split(sep).filter(Boolean)]) {
      const child = node.child(name) ?? new TreeNode(name, node);
      node.children.set(keyOf(name), child);
      node = child;
    }
    return node;
  }

  #remove({ name, parent }: TreeNode): void {
    const removed = new TreeNode(name, parent);
    removed.source = "removed";
    parent?.children.set(keyOf(name), removed);
  }
}

function pathTo(node: TreeNode): string | undefined {
  const { name, parent } = node;
  if (!parent) return "";
  const above = parent.child(name) === node ? pathTo(parent) : undefined;
  return above === undefined ? undefined : join(above, name);
}

/** The usual file systems of macOS and Windows ignore case. */
const IGNORES_CASE = process.platform === "darwin" || process.platform === "win32";

export function keyOf(name: string): string {
  return IGNORES_CASE ? name.toLowerCase() : name;
}

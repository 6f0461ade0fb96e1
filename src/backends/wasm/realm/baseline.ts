/** A workspace's baseline in the working folder. Each file stays on the host until it is opened. */
import { readMounted, WORKING_FOLDER } from './disk.js';
import { Errno, type FsNode, type Runtime } from './emscripten.js';
import type { HostCalls } from './host.js';

/** A file, a folder or a link. Each folder comes before what is in it. */
export interface BaselineEntry {
  /** The place of its folder in the list, or -1 for the working folder. */
  parent: number;
  name: string;
  mode: number;
  /** A file's. */
  size?: number;
  /** A link's. */
  target?: string;
}

/** `first` is the host's number for the first entry. */
export function addBaseline(
  { FS, MEMFS }: Runtime,
  host: HostCalls,
  entries: BaselineEntry[],
  first: number,
): void {
  const { node: usual, stream: usualStream } = MEMFS.ops_table.file;
  const unread = new Map<FsNode, number>();

  function load(node: FsNode): void {
    const contents = new Uint8Array(node.usedBytes ?? 0);
    if (readMounted(host, unread.get(node) ?? -1, 0, contents) !== contents.length) {
      throw new FS.ErrnoError(Errno.EIO);
    }
    Object.assign(node, { contents, node_ops: usual, stream_ops: usualStream });
    unread.delete(node);
  }

  const lazy = {
    stream_ops: {
      open(stream: { node: FsNode; stream_ops: unknown }): void {
        load(stream.node);
        stream.stream_ops = usualStream;
      },
    },
    node_ops: {
      ...usual,
      setattr(node: FsNode, attributes: { size?: number }): void {
        if (attributes.size !== undefined) load(node);
        usual.setattr(node, attributes);
      },
    },
  };

  const root = FS.lookupPath(WORKING_FOLDER).node;
  const nodes: FsNode[] = [];
  for (const { parent, name, mode, size, target } of entries) {
    const node = MEMFS.createNode(nodes[parent] ?? root, name, mode, 0);
    if (target !== undefined) Object.assign(node, { link: target });
    if (size) unread.set(Object.assign(node, lazy, { usedBytes: size }), first + nodes.length);
    nodes.push(node);
  }
  // The guest's workspace.py takes a file with any other change time for an edit.
  const now = Date.now();
  for (const node of [root, ...nodes]) node.ctime = now;
}

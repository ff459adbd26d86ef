// Package overlay records what tasks have changed, as layers.
//
// A Version is what a path held at some time: a file, a directory, a link, or nothing. An Entry says that one path
// went from the version Before to the version After. Before is also called the base, since a merge starts from it.
// A Layer is the set of entries of one step, and a Stack is a list of layers, oldest first. To fold a stack is to give
// each path its first Before and its last After; Compose does that for two lists of entries. A checkpoint, a rewind
// and a fork are all just lists of layers, and copy nothing.
//
// The real files are the user's. A view is what a task sees: the layers of a stack over a floor, which is the real
// files or a full copy of the project. A Tree says what a stack's view holds, without mounting anything.
//
// A run writes to Roots. A root is either overlaid, with an upper directory that collects the changes, or copied whole
// where overlays can't work. A Scanner turns either kind into entries, and seals the entries as a layer.
//
// On disk a layer is a directory:
//
//	fs/…      the After files at their absolute paths, as an overlayfs lower layer
//	manifest  the entries; the journal holds the manifest's hash
//	bases     the Before content, end to end
//	blocks    for a large layer, where each run of entries is in the manifest; a Lookup reads only the runs it needs
//
// # Invariants
//
//   - A layer never changes once the journal names it, so any number of stacks can share the layer.
//   - The manifest is the truth. The fs directory is not synced, so content is checked against its hash whenever it is
//     read, and a mismatch is ErrDamaged.
//   - Every list of entries is sorted by fsx.Compare, which puts a directory directly before its contents.
//   - A step that deletes a directory has an entry for every path that the task could see beneath the directory.
//   - A base is what the task found, or else is marked Unknown. A later version of the user's is never taken for the
//     base, since a merge would then undo the user's save.
//
// # Example
//
// The real file a holds "1". A task changes a to "2", and creates b. Scanner.Seal moves both files out of the upper
// directory into a layer with the entries {a: "1" → "2"} and {b: nothing → file}. A second task runs with that layer
// mounted, changes a to "3", and deletes b. The second layer has {a: "2" → "3"} and {b: file → nothing}.
// Store.Fold gives {a: "1" → "3"} and {b: nothing → nothing}. The entry for b is Unchanged, so an apply merges only a.
//
// Package workspace is built from this package. A program that embeds ws uses workspace.
package overlay

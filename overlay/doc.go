// Package overlay keeps what tasks changed, as layers.
//
// An Entry says that one path went from one Version to another. A Layer is an
// immutable set of entries, and a Stack is a list of layers, oldest first.
// Folding a stack gives each path its first Before, the base that a merge
// starts from, and its last After. So a checkpoint, a rewind and a fork are all
// just lists of layers, and copy nothing.
//
// On disk a layer is a directory:
//
//	fs/…      the After files at their absolute paths, as an overlayfs lower layer
//	manifest  the entries; the journal holds its hash
//	bases     Before content, end to end
//
// The manifest is the truth. fs is where content is kept and what gets mounted;
// it is not synced, so content is checked against its hash whenever it is used.
//
// A run writes to Roots: directories that are either overlaid, with an upper
// directory that collects the changes, or copied whole where overlays can't
// work. A Scanner turns either kind into entries and seals them as a layer.
//
// This package is a part that package workspace is built from. Programs that
// embed ws use that one.
package overlay

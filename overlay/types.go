//go:build unix

package overlay

import "github.com/ws/ws/internal/fsx"

// The types that describe files.
type (
	// Mode is a type and permissions, as in st_mode. Zero means that nothing is there.
	Mode = fsx.Mode
	// Hash identifies a file's content.
	Hash = fsx.Hash
	// Source says where content is kept: in memory, in a file, or in part of one.
	Source = fsx.Source
	// Stat is what the filesystem says of one entry.
	Stat = fsx.Stat
	// Owner is whom an entry belongs to, where that matters.
	Owner = fsx.Owner
	// Volume is equal for two directories that entries can be renamed between.
	Volume = fsx.Volume
)

// The types that Mode.Type returns for most entries.
const (
	Regular = fsx.Regular
	Dir     = fsx.Dir
	Link    = fsx.Link
)

// The filesystem that manifests are kept on.
type (
	FS    = fsx.FS
	File  = fsx.File
	Attrs = fsx.Attrs
)

package rollback

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// The types that plans are made of. Package overlay has the same, under the same names.
type (
	// Owner is whom an entry belongs to, where that matters.
	Owner = fsx.Owner
	// FS is the filesystem that a transaction is made on. Nil stands for the real one.
	FS     = fsx.FS
	Mode   = fsx.Mode
	Hash   = fsx.Hash
	Source = fsx.Source
	Stat   = fsx.Stat
	// RawPath is a path that survives JSON, whatever its bytes.
	RawPath = text.Raw
)

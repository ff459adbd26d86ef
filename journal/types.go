package journal

import "github.com/ws/ws/internal/base/fsx"

// The filesystem that a log is kept on. Nil stands for the real one.
type (
	FS    = fsx.FS
	File  = fsx.File
	Attrs = fsx.Attrs
	Mode  = fsx.Mode
	Stat  = fsx.Stat
)

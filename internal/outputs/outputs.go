//go:build unix

// Package outputs recognises the files that a build makes, without asking git.
package outputs

import (
	"io"
	"path"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// LooksBuilt reports whether a file is plainly a compiler's or a linker's: by its
// name, or because it is an executable in ELF format.
func LooksBuilt(name string, v overlay.Version) bool {
	if !v.Mode.IsRegular() {
		return false
	}
	switch path.Ext(name) {
	case ".o", ".a", ".so", ".obj", ".class", ".pyc":
		return true
	}
	return v.Mode&0o111 != 0 && isELF(v)
}

func isELF(v overlay.Version) bool {
	const magic = "\x7fELF"
	start := make([]byte, len(magic))
	err := v.Source.Use(fsx.Disk, v.Size, func(content io.ReaderAt) error {
		_, err := content.ReadAt(start, 0)
		return err
	})
	return err == nil && string(start) == magic
}

// Package outputs recognises the files that a build makes, without asking git.
package outputs

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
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

// MayBeSource reports whether a file that git ignores could be read by a build as well as made by one. That is text
// which is in no ignored directory. top is the outermost path that git ignores: the file's own, or one above it.
func MayBeSource(name, top string, v overlay.Version) bool {
	if top != name || !v.Mode.IsRegular() || LooksBuilt(name, v) {
		return false
	}
	_, isText, _ := v.Text() // what can't be read is no use to a build
	return isText
}

var sourceEndings = strings.Fields(".h .hh .hpp .c .cc .cpp .inc .rs .go .java .js .ts .py .mk .cmake .config .env")

// CanOvertake reports whether such a file may be made newer than the outputs that could depend on it. If it is an
// output after all, that would hide a newer source. So its name must be a source's, or no source be newer.
func CanOvertake(name string, mtime, newestSource int64) bool {
	return IsNamedAsSource(name) || newestSource < mtime
}

// IsNamedAsSource reports whether a file's name ends as those do that compilers and build tools read.
func IsNamedAsSource(name string) bool { return slices.Contains(sourceEndings, path.Ext(name)) }

// Package outputs tells a build's outputs from its sources, without asking git.
//
// Tools such as make rebuild an output only if a source is newer. Suppose that a task edits main.c, and that the user
// then builds main.o from the real main.c. The task's main.c is older than main.o, so make would keep a stale output.
// So ws adjusts modification times when it merges the two sides, for a task's view (package catchup) or for an apply.
// This package says which files are outputs (LooksBuilt), and which real files have been written since the task's edits
// (Builds).
package outputs

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// LooksBuilt reports whether a file is plainly the output of a compiler or a linker: by its name, or because it is an
// executable in ELF format.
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

// MayBeSource reports whether a file that git ignores could be read by a build, as well as made by a build. That holds
// for a text file which is in no ignored directory. top is the outermost path that git ignores: the file's own path, or
// a directory above it.
func MayBeSource(name, top string, v overlay.Version) bool {
	if top != name || !v.Mode.IsRegular() || LooksBuilt(name, v) {
		return false
	}
	_, isText, _ := v.Text() // what can't be read is no use to a build
	return isText
}

var sourceEndings = strings.Fields(".h .hh .hpp .c .cc .cpp .inc .rs .go .java .js .ts .py .mk .cmake .config .env")

// CanOvertake reports whether a file that MayBeSource, with the given mtime, may be made newer than the outputs that
// could depend on it. If the file is an output after all, the new time would hide a newer source. So either the file
// must be named as a source, or newestSource must be older than the file.
func CanOvertake(name string, mtime, newestSource int64) bool {
	return IsNamedAsSource(name) || newestSource < mtime
}

// IsNamedAsSource reports whether name has the extension of a file that compilers or build tools read.
func IsNamedAsSource(name string) bool { return slices.Contains(sourceEndings, path.Ext(name)) }

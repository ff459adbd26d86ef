//go:build unix && !linux

package inuse

import (
	"io"

	"github.com/ws/ws/internal/base/fsx"
)

// IsOpenForWriting always reports true, because this system offers no way to tell.
func IsOpenForWriting(fsx.File) bool { return true }

// Writers reports every file as busy, because this system offers no way to tell.
func Writers(paths []string) map[string]string {
	found := map[string]string{}
	for _, path := range paths {
		found[path] = "a process that ws can't see"
	}
	return found
}

// StampNextWrite always reports false, because this system offers no way to do that.
func StampNextWrite(int) bool { return false }

// WritersReading is Writers. It opens no file, and so reads none.
func WritersReading(paths []string, _ func(int, io.ReaderAt)) map[string]string {
	return Writers(paths)
}

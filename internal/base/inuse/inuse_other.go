//go:build unix && !linux

package inuse

import "github.com/ws/ws/internal/base/fsx"

// IsOpenForWriting has no way to look on this system either.
func IsOpenForWriting(fsx.File) bool { return true }

// Writers has no way to look on this system, and so takes no file for free.
func Writers(paths []string) map[string]string {
	found := map[string]string{}
	for _, path := range paths {
		found[path] = "a process that ws can't see"
	}
	return found
}

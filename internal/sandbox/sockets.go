//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
)

// HostSockets lists the host's named sockets that a view made of mounts would
// expose, for the caller to Cover. A read-only mount doesn't stop connect(2),
// though an overlay does, and /run is fresh.
func HostSockets(mounts []Mount) (paths []string) {
	exposed := func(path string) bool {
		for _, m := range slices.Backward(mounts) {
			if fsx.Within(path, m.Path) {
				return m.Kind == ReadOnly
			}
		}
		return !fsx.WithinAny(path, []string{"/run", "/dev", "/proc"})
	}
	table, _ := os.ReadFile("/proc/net/unix")
	seen := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		_, name, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !named || seen[name] || !exposed("/"+name) {
			continue
		}
		seen[name] = true
		if path, err := filepath.EvalSymlinks("/" + name); err == nil && exposed(path) && fsx.Probe(path).Type() == unix.S_IFSOCK {
			paths = append(paths, path)
		}
	}
	return paths
}

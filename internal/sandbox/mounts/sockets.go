package mounts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// CoverSockets returns mounts, sorted, with a Cover added for each named socket of the host that a command could
// otherwise connect to.
func CoverSockets(mounts []sandbox.Mount) []sandbox.Mount {
	all := slices.Clone(mounts)
	isCover := func(m sandbox.Mount) bool { return m.Kind == sandbox.Cover }
	uncovered := slices.DeleteFunc(slices.Clone(mounts), isCover)
	for _, path := range hostSockets(uncovered) {
		all = append(all, sandbox.Mount{Kind: sandbox.Cover, Path: path})
	}
	slices.SortStableFunc(all, func(a, b sandbox.Mount) int { return fsx.Compare(a.Path, b.Path) })
	return all
}

// hostSockets lists the host's named sockets that a view with these mounts would expose. A read-only mount does not
// stop connect(2). An overlay does, and the sandbox has its own /run.
func hostSockets(mounts []sandbox.Mount) (paths []string) {
	exposed := func(path string) bool {
		for _, m := range slices.Backward(mounts) {
			if fsx.Within(path, m.Path) {
				return m.Kind == sandbox.ReadOnly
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
		path, err := filepath.EvalSymlinks("/" + name)
		if err == nil && exposed(path) && fsx.Probe(path).Type() == unix.S_IFSOCK {
			paths = append(paths, path)
		}
	}
	return paths
}

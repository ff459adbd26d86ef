package backend

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// While a task runs, ws stores sets of seen bases: what the view held at the changed paths that its layers say nothing
// of. The first base that is stored for a path counts.

// shownPrefix begins the name of a set of bases that a ws of state format 2 stored for the paths that it wrote itself.
// The time follows the prefix. Among such sets, the last base for a path counts.
const shownPrefix = "shown-"

// KeepBases stores fresh bases where any ws that seals the run will find them, and returns the hash of their manifest.
func (a *Active) KeepBases(fresh []overlay.Entry) (string, error) {
	dir := a.workspace.Folder().SeenBases() + "/" + overlay.NewID()
	if err := fsx.MkdirAll(fsx.Disk, dir); err != nil {
		return "", err
	}
	layers := a.scanner.Store
	hash, err := layers.WriteManifest(dir, fresh, layers.KeepBinary)
	if err != nil {
		return "", err
	}
	return hash, fsx.WriteFile(fsx.Disk, dir+"/hash", []byte(hash), false)
}

// readSeenBases reads one stored set of bases. It fails for a set that is still being written.
func (a *Active) readSeenBases(name string) ([]overlay.Entry, error) {
	dir := a.workspace.Folder().SeenBases() + "/" + name
	hash, _ := fsx.ReadFile(fsx.Disk, dir+"/hash")
	return a.scanner.Store.ReadManifest(dir, string(hash))
}

// loadSeenBases gives the scanner the bases that any process has stored since the last call.
func (a *Active) loadSeenBases() {
	names, _ := fsx.Disk.ReadDir(a.workspace.Folder().SeenBases()) // a lost base only causes a conflict
	var shown, found []overlay.Entry
	for _, name := range slices.Backward(names) {
		if a.loaded[name] {
			continue
		}
		entries, err := a.readSeenBases(name)
		a.loaded[name] = err == nil
		if strings.HasPrefix(name, shownPrefix) {
			shown = append(shown, entries...)
		} else {
			found = append(found, entries...)
		}
	}
	if len(shown)+len(found) > 0 {
		a.scanner.Seen = firstOfEach(slices.Concat(shown, a.scanner.Seen, found))
	}
}

func firstOfEach(entries []overlay.Entry) []overlay.Entry {
	overlay.Sort(entries)
	return slices.CompactFunc(entries, func(a, b overlay.Entry) bool { return a.Path == b.Path })
}

// DropSeenBases deletes the bases that were stored while the task ran, once a checkpoint has them all.
func (a *Active) DropSeenBases() {
	dir := a.workspace.Folder().SeenBases()
	names, _ := fsx.Disk.ReadDir(dir) // sets that stay only cost time
	for _, name := range names {
		if a.loaded[name] && !strings.HasPrefix(name, shownPrefix) {
			_ = fsx.RemoveAll(fsx.Disk, dir+"/"+name)
		}
	}
}

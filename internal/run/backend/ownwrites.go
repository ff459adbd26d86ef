package backend

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A ws that writes into a view can be killed before it has recorded the view's new listing. The files that it has
// written would then pass for the task's changes. So it notes each write beforehand. The next ws leaves the noted
// writes out of its scan, and checks their paths again in its update.

// write is the note of one write, and one line of the notes' file.
type write struct {
	Listing string // the run's listing at that time; a later listing has the write already
	Path    text.Raw
	Type    fsx.Mode // 0 for a deletion
	Hash    fsx.Hash
	Link    text.Raw
	// IsTemporary marks a file that was to be renamed, whatever it holds.
	IsTemporary bool
}

func (a *Active) writesFile() string { return a.workspace.Folder().Path(store.OneRun.Named("writes")) }

// noteWrite stores the note of a write. It must succeed before the write is made.
func (a *Active) noteWrite(w write) error {
	w.Listing = a.run.Listing
	return appendJSON(a.writesFile(), w)
}

// appendJSON adds a value to a file as one line. It creates the file if need be.
func appendJSON(path string, value any) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(value), file.Close())
}

// notedWrites returns the last write to each path.
func (a *Active) notedWrites() map[string]write {
	data, _ := os.ReadFile(a.writesFile()) // there are none, unless a ws was killed or has failed
	writes := map[string]write{}
	for line := range bytes.Lines(data) {
		var w write
		if json.Unmarshal(line, &w) == nil {
			writes[string(w.Path)] = w
		}
	}
	return writes
}

// HasWrites reports whether a ws has written to the view since the last listing. That ws may still be at it.
func (a *Active) HasWrites() bool { return fsx.Probe(a.writesFile()).Exists() }

// ForgetWrites deletes the notes of ws's own writes. The caller must have recorded a listing that has those writes.
func (a *Active) ForgetWrites() { _ = fsx.Disk.Remove(a.writesFile()) } // there may be none

// withoutOwnWrites leaves out of a scan the paths that are still as ws wrote them.
func (a *Active) withoutOwnWrites(scan overlay.Scan) overlay.Scan {
	writes := a.notedWrites()
	maps.DeleteFunc(writes, func(_ string, w write) bool { return w.Listing != a.run.Listing })
	if len(writes) == 0 {
		return scan
	}
	return scan.Without(func(path, file string, st fsx.Stat) bool {
		w, isNoted := writes[path]
		if !st.Exists() {
			// To replace a directory, ws first removes everything in it.
			for above := path; above != "/" && !isNoted; above = fsx.Parent(above) {
				w, isNoted = writes[above]
			}
			return isNoted && (w.Type == 0 || string(w.Path) != path && w.Type != fsx.Dir)
		}
		if !isNoted || w.IsTemporary {
			return isNoted
		}
		v, err := overlay.Describe(fsx.Source{Rel: file}, st)
		return err == nil && v.SameContent(overlay.Version{Mode: w.Type, Hash: w.Hash, Link: string(w.Link)})
	})
}

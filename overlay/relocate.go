package overlay

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// Relocated returns entries in which text files and links name the real directories, in place of their copies. copies
// maps the path of each copy to the real directory.
//
// A task that had no mounts found the project at the path of a copy. A file that records that path, as a virtualenv
// does, would lead into ws's state directory after an apply.
func Relocated(entries []Entry, copies map[string]string) []Entry {
	if len(copies) == 0 {
		return entries
	}
	var pairs []string
	for copied, real := range copies {
		pairs = append(pairs, copied, real)
	}
	replacer := strings.NewReplacer(pairs...)
	entries = slices.Clone(entries)
	_ = fsx.Parallel(len(entries), func(i int) error {
		e := &entries[i]
		if e.Unchanged() || e.IsGitPart() {
			return nil
		}
		e.After.Link = replacer.Replace(e.After.Link)
		data, isText, _ := e.After.Text() // the merge reports what can't be read
		if !isText || !e.After.Mode.IsRegular() {
			return nil
		}
		if content := replacer.Replace(string(data)); content != string(data) {
			written := e.After
			e.After = WithData(written.Mode, []byte(content))
			e.After.Mtime, e.After.Twin = written.Mtime, written.Twin
		}
		return nil
	})
	return entries
}

package rollback

import (
	"cmp"
	"io"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// linker is an FS that has hard links.
type linker interface{ Link(from, to string) error }

// linkAll stages the entries that have an Original, once all other files are staged.
func (t *Transaction) linkAll(entries []staged) error {
	if !slices.ContainsFunc(entries, func(e staged) bool { return e.content().Original != "" }) {
		return nil
	}
	stagedAt := map[string]string{}
	for _, e := range entries {
		if c := e.content(); !e.backup && c.Mode.IsRegular() && c.Original == "" {
			stagedAt[e.op.Path] = e.at
		}
	}
	for _, e := range entries {
		original := e.content().Original
		if original == "" {
			continue
		}
		if t.link(cmp.Or(stagedAt[original], original), e) {
			continue
		}
		if err := t.create(e); err != nil {
			return err
		}
	}
	return nil
}

// link tries to stage an entry as a hard link to original, and reports whether it did. The original must turn out to
// have the entry's mode and content.
func (t *Transaction) link(original string, e staged) bool {
	disk, canLink := t.fs.(linker)
	if !canLink || disk.Link(original, e.at) != nil {
		return false
	}
	c := e.content()
	st, err := t.fs.Lstat(e.at)
	var hash fsx.Hash
	if err == nil && st.Mode == c.Mode {
		err = fsx.Source{Rel: e.at}.Use(t.fs, st.Size, func(content io.ReaderAt) (err error) {
			hash, err = fsx.Stream(nil, content, st.Size)
			return err
		})
	}
	if err != nil || hash != c.Hash {
		_ = t.fs.Remove(e.at) // or else making the copy fails
		return false
	}
	t.noteStaged(e, st)
	return true
}

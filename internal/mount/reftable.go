//go:build linux

package mount

import (
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/union"
)

// In a reftable repository git writes a new table, and then a list that names it. A step stores what
// the refs mean, and an unlisted table means nothing. So tables stay drafts, as locks do, until the list comes.

func isAmongTables(path string) bool {
	return strings.HasSuffix(fsx.Parent(path), "/reftable") && strings.Contains(path, "/.git/")
}

// isTable tells the files that are never deleted. Git deletes those that it has compacted,
// but the list that it is shown next is made anew from the real tables, and may name them.
func isTable(path string) bool { return isAmongTables(path) && strings.HasSuffix(path, ".ref") }

// renameAmongTables gives a draft the path to, in the directory n.
func (n *node) renameAmongTables(moved *node, to string) error {
	if fsx.Base(to) != "tables.list" {
		return nil
	}
	contents := map[string]union.Content{to: moved.draft.Content}
	saved := []*node{moved}
	for name, inode := range n.Children() {
		if table := nodeOf(inode); table.isOnlyDraft() && strings.HasSuffix(name, ".ref") {
			contents[fsx.Parent(to)+"/"+name] = table.draft.Content
			saved = append(saved, table)
		}
	}
	if err := n.fs.tree.WriteTogether(contents); err != nil {
		return err
	}
	for _, file := range saved {
		file.markSaved()
	}
	return nil
}

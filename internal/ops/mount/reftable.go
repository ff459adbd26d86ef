package mount

import (
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/union"
)

// In a reftable repository, git writes a new table and then a list that names the table. A step stores what the refs
// mean, and an unlisted table means nothing. So tables stay drafts, as lock files do, until the list is written.

// renameAmongTables handles the rename of the draft moved to the path to, in the reftable directory n. If to is the
// list of tables, the list and all the new tables are saved together. Any other draft stays a draft.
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

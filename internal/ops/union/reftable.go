package union

import (
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// A catch-up stores a reftable's refs in tables of its own choosing, and can come in the middle of a git command. Git
// then acts on a list of tables that is no longer the one shown. These checks keep the shown list and its tables whole.

const tableList = "tables.list"

// checkNotListed refuses to delete a table that the list names. Git deletes the tables that it has compacted, and
// ignores a failure.
func (t *Tree) checkNotListed(path string) error {
	if !strings.HasSuffix(path, ".ref") || !t.Layout().IsTable(path) {
		return nil
	}
	list, err := t.view.Open(fsx.Parent(path)+"/"+tableList, unix.O_RDONLY)
	if err != nil {
		return nil // without a list, no table is in use
	}
	defer list.Close()
	names, err := io.ReadAll(io.NewSectionReader(list, 0, math.MaxInt64))
	if slices.Contains(strings.Fields(string(names)), fsx.Base(path)) {
		return unix.EBUSY
	}
	return err
}

// checkListed refuses a new list that names a table which neither the workspace nor contents has.
func (t *Tree) checkListed(list string, contents map[string]Content) error {
	names, err := fsx.ReadFile(fsx.Disk, contents[list].File)
	for name := range strings.FieldsSeq(string(names)) {
		table := fsx.Parent(list) + "/" + name
		if _, isNew := contents[table]; !isNew && !t.has(table).Exists() {
			return unix.ESTALE
		}
	}
	return err
}

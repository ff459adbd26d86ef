package gitdir

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/reftable"
)

// A reftable repository keeps a worktree's refs and their logs in a stack of binary tables, which one file lists.
const tablesList = "reftable/tables.list"

// tables is one such stack.
type tables struct {
	names []string
	stack *reftable.Stack
	refs  map[string]string
	logs  func() (map[string]string, error)
}

// tables returns a worktree's stack; nil if its refs are files.
func (d *Dir) tables(worktree string) (*tables, error) {
	if t, isRead := d.stacks[worktree]; isRead {
		return t, nil
	}
	dir := d.refs + "/" + worktree
	list, err := d.tree.File(dir + tablesList)
	if err != nil || !list.Mode.Exists() && !list.Unknown {
		d.stacks[worktree] = nil
		return nil, err
	}
	t, err := readTables(d.tree, dir)
	if disk, isReal := d.tree.(*Disk); err != nil && isReal && disk.isOutdated(dir+tablesList) {
		return d.tables(worktree) // git deletes tables when it compacts them
	}
	if err != nil {
		return nil, err
	}
	d.stacks[worktree] = t
	return t, nil
}

func readTables(tree Tree, dir string) (*tables, error) {
	list, err := readFile(tree, dir+tablesList)
	if err != nil {
		return nil, err
	}
	t := &tables{}
	t.names, err = reftable.Names(list)
	data := make([][]byte, len(t.names))
	for i := 0; err == nil && i < len(t.names); i++ {
		data[i], err = readFile(tree, dir+"reftable/"+t.names[i])
	}
	if err == nil {
		t.stack, err = reftable.Read(data)
	}
	if err != nil {
		return nil, err
	}
	t.refs = t.stack.Refs()
	t.logs = sync.OnceValues(t.stack.Logs)
	return t, nil
}

// records returns all that a worktree's stack holds, by the names of its parts; nothing if it has no stack.
func (d *Dir) records(worktree string) (map[string]string, error) {
	t, err := d.tables(worktree)
	if t == nil {
		return nil, err
	}
	logs, err := t.logs()
	records := map[string]string{}
	for own, value := range t.refs {
		records[worktree+own] = value
	}
	for own, log := range logs {
		records[worktree+"logs/"+own] = log
	}
	maps.DeleteFunc(records, func(name, _ string) bool {
		own := name[len(worktree):]
		return !isPartName(own) || !isWithRefs(own)
	})
	return records, err
}

// differentInTables returns the parts whose records differ.
func differentInTables(before, after *Dir, worktree string) ([]string, error) {
	was, err := before.records(worktree)
	is, afterErr := after.records(worktree)
	return gitstate.Differences(was, is), cmp.Or(err, afterErr)
}

// appendTable adds one table with an update to a worktree's stack, as git would.
func (p *planner) appendTable(worktree string, update reftable.Update) error {
	t, err := p.tables(worktree)
	if err != nil {
		return err
	}
	if p.Peel != nil {
		update.Peeled = p.Peel(mayBeTags(update.Refs))
	}
	added, err := t.stack.Append(update)
	if err != nil || len(added) == 0 {
		return err
	}
	dir := p.refs + "/" + worktree
	names := slices.Clone(t.names)
	for _, table := range added {
		names = append(names, table.Name)
		err = errors.Join(err, p.writeData(dir+"reftable/"+table.Name, table.Data))
	}
	p.hold(dir + tablesList)
	return errors.Join(err, p.writeData(dir+tablesList, gitcmd.Lines(names)))
}

// mayBeTags returns the objects of the refs that may be annotated tags. Git expects a table to store each annotated
// tag's target beside the tag.
func mayBeTags(refs map[string]string) (objects []string) {
	for name, value := range refs {
		if gitstate.IsObjectName(value) && gitstate.IsRefName(name) && !fsx.Beneath(name, "refs/heads") {
			objects = append(objects, value)
		}
	}
	slices.Sort(objects)
	return objects
}

package gitdir

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/reftable"
	"github.com/ws/ws/internal/git/vet"
	"github.com/ws/ws/overlay"
)

// Censor keeps credentials out of a frozen layer, the copy of git's state that a task sees. A merge takes that copy as
// its base, so what the Censor leaves out is no change of the task's, and an apply leaves it in the real repository.
type Censor struct {
	// Config and Log remove the credentials from a configuration, and from a reflog or FETCH_HEAD.
	Config, Log func(content string) string
	// Objects chooses the stashes and the objects that the task sees.
	Objects vet.Vetter
}

// apply returns the entries of a capture without what the Censor removes.
func (c *Censor) apply(ctx context.Context, s *scan, entries []overlay.Entry) ([]overlay.Entry, error) {
	err := c.editFiles(entries)
	for _, repo := range s.repos {
		if err == nil {
			entries, err = c.dropStashes(ctx, repo.path, entries)
		}
		for _, worktree := range repo.worktrees {
			if err == nil {
				entries, err = c.rewriteTables(Open(Layered(entries), repo.path), worktree, entries)
			}
		}
		if err == nil {
			entries, err = c.replaceObjects(ctx, repo.path, entries)
		}
	}
	return entries, err
}

func (c *Censor) editFiles(entries []overlay.Entry) error {
	for i, e := range entries {
		edit := c.Log
		isLog := strings.HasSuffix(e.Path, "/logs/HEAD") || strings.Contains(e.Path, "/logs/refs/")
		switch name := fsx.Base(e.Path); {
		case !e.After.Mode.IsRegular():
			continue
		case name == "config" || name == "config.worktree":
			edit = c.Config
		case name != "FETCH_HEAD" && !isLog:
			continue
		}
		data, err := e.After.Read()
		if err != nil {
			return err
		}
		if shown := edit(string(data)); shown != string(data) {
			entries[i].After = overlay.WithData(e.After.Mode, []byte(shown))
			entries[i].After.Mtime = e.After.Mtime
		}
	}
	return nil
}

// dropStashes takes out of a repository's state the stashes that hold a secret.
func (c *Censor) dropStashes(ctx context.Context, dir string, entries []overlay.Entry) ([]overlay.Entry, error) {
	d := Open(Layered(entries), dir)
	from, err := d.Read(gitstate.StashParts...)
	if err != nil {
		return nil, err
	}
	tainted, err := c.Objects.Tainted(ctx, dir, from.Stashes())
	if err != nil || len(tainted) == 0 {
		return entries, err
	}
	plan, err := d.Plan(from, from.WithoutStashes(tainted), PlanOptions{})
	return overlay.Compose(entries, plan.Changes), err
}

// rewriteTables replaces a worktree's reftables with one new table, whose logs hold no credential. A table added on top
// would leave the old lines in the files, and the names of dropped stashes too.
func (c *Censor) rewriteTables(d *Dir, worktree string, entries []overlay.Entry) ([]overlay.Entry, error) {
	t, err := d.tables(worktree)
	if t == nil {
		return entries, err
	}
	logs, err := t.logs()
	shown := map[string]string{}
	for ref, log := range logs {
		shown[ref] = c.Log(log)
	}
	if err != nil || len(logs)+len(t.refs) == 0 {
		return entries, err
	}
	empty, _ := reftable.Read(nil) // there is nothing to misread
	fresh, err := empty.Append(reftable.Update{Refs: t.refs, Peeled: t.stack.Peeled(), Logs: shown})
	dir := d.refs + "/" + worktree + "reftable"
	list, listErr := d.tree.File(d.refs + "/" + worktree + tablesList)
	if err := cmp.Or(err, listErr); err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e overlay.Entry) bool { return fsx.Beneath(e.Path, dir) })
	add := func(path string, data []byte) {
		entries = append(entries, overlay.Entry{Path: path, After: overlay.WithData(list.Mode, data)})
	}
	add(dir+"/"+fresh[0].Name, fresh[0].Data)
	add(d.refs+"/"+worktree+tablesList, gitcmd.Lines([]string{fresh[0].Name}))
	overlay.Sort(entries)
	return entries, nil
}

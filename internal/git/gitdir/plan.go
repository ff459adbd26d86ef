package gitdir

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/reftable"
	"github.com/ws/ws/overlay"
)

// Plan is a change to the files of a repository. For the real files, the caller carries a plan out in a transaction
// that can be rolled back.
type Plan struct {
	Changes []overlay.Entry // sorted
	// Locks are git's lock files, to hold while the changes are made.
	Locks []string
	// Unchanged has the metadata of the real files that must still be as they were read when the plan is carried out.
	Unchanged map[string]fsx.Stat
}

// PlanOptions adjust a Plan.
type PlanOptions struct {
	// Peel returns, for each annotated tag among some objects, the object that it leads to. It may be nil.
	Peel func(objects []string) map[string]string
	// Modes has, by name, new modes for parts that are files of their own.
	Modes map[string]fsx.Mode
	// MayPack lets many refs go into packed-refs. On an overlay, git gc takes quadratic time over loose refs.
	MayPack bool
}

// mostLoose is the number of loose refs and logs above which refs are packed, since handling each file gets slow.
const mostLoose = 100

// planner is one Plan.
type planner struct {
	*Dir
	PlanOptions
	plan    Plan
	out     map[string]overlay.Entry
	dirMode fsx.Mode // for what is new, as core.sharedRepository or the umask had it

	updates  map[string]reftable.Update // by worktree
	toPack   map[string]string
	toUnpack map[string]bool
}

// Plan returns the changes to files that take the repository from one state to another. from must be what Read gave for
// the same parts.
func (d *Dir) Plan(from, to gitstate.State, o PlanOptions) (Plan, error) {
	p := &planner{
		Dir:         d,
		PlanOptions: o,
		plan:        Plan{Unchanged: map[string]fsx.Stat{}},
		out:         map[string]overlay.Entry{},
		dirMode:     cmp.Or(fsx.Probe(d.path).Mode, fsx.Dir|0o755),
		updates:     map[string]reftable.Update{},
		toPack:      map[string]string{},
		toUnpack:    map[string]bool{},
	}
	names := slices.AppendSeq(gitstate.Differences(from, to), maps.Keys(o.Modes))
	p.MayPack = o.MayPack && len(names) > mostLoose
	// Deletions come first, since a ref may take the name of a directory that they empty.
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(min(len(to[a]), 1), min(len(to[b]), 1)) })
	for _, name := range names {
		if err := p.planPart(name, from, to); err != nil {
			return Plan{}, err
		}
	}
	err := p.planPacked()
	for worktree, update := range p.updates {
		err = errors.Join(err, p.appendTable(worktree, update))
	}
	p.plan.Changes = slices.Collect(maps.Values(p.out))
	overlay.Sort(p.plan.Changes)
	slices.Sort(p.plan.Locks)
	p.plan.Locks = slices.Compact(p.plan.Locks)
	return p.plan, err
}

// PlanRemoval returns the deletion of all the files that hold a worktree's state.
func (d *Dir) PlanRemoval(worktree string) (Plan, error) {
	files, err := d.stateFiles(worktree)
	overlay.Sort(files)
	return Plan{Changes: files}, err
}

func (p *planner) planPart(name string, from, to gitstate.State) error {
	worktree, own := gitstate.CutWorktree(name)
	content := to[name]
	if own == "HEAD" {
		target := gitstate.ParseHEAD(content).Target()
		if target == gitstate.ParseHEAD(from[name]).Target() {
			return nil // only its branch has moved
		}
		content = target + "\n"
	}
	stack, err := p.tables(worktree)
	switch {
	case err != nil || !isPartName(own):
		return err
	case !isWithRefs(own):
		return p.planFile(name, to)
	case stack != nil:
		p.planRecord(worktree, own, content)
		return nil
	}
	path := p.refs + "/" + name
	if !fsx.Beneath(own, "logs") {
		p.hold(path)
	}
	if gitstate.IsRefName(name) {
		p.hold(p.refs + "/packed-refs")
	}
	switch {
	case !to.Has(name):
		p.toUnpack[name] = true
		return p.remove(path)
	case p.MayPack && canBePacked(name, to.Value(name)):
		p.toPack[name] = to.Value(name)
		return p.remove(path)
	}
	return p.writeData(path, []byte(content))
}

// planFile is planPart for a part that is always a file of its own.
func (p *planner) planFile(name string, to gitstate.State) error {
	path := p.path + "/" + name
	if kind := gitstate.KindOf(name); kind != gitstate.OtherPart && kind != gitstate.NotePart {
		p.hold(path)
	}
	if !to.Has(name) {
		return errors.Join(p.remove(path), p.removeIfEmptied(fsx.Parent(path), name))
	}
	if mode, isSet := p.Modes[name]; isSet {
		return p.write(path, overlay.WithData(mode, []byte(to[name])))
	}
	return p.writeData(path, []byte(to[name]))
}

// removeIfEmptied deletes a directory such as rebase-merge along with its last file. Git would take even the empty
// directory for a rebase in progress.
func (p *planner) removeIfEmptied(dir, name string) error {
	if _, own := gitstate.CutWorktree(name); !strings.Contains(own, "/") {
		return nil
	}
	for _, child := range p.tree.Names(dir) {
		if e, isPlanned := p.out[dir+"/"+child]; !isPlanned || e.After.Mode.Exists() {
			return nil
		}
	}
	return errors.Join(p.write(dir, overlay.Version{}), p.removeIfEmptied(fsx.Parent(dir), path.Dir(name)))
}

func (p *planner) planRecord(worktree, own, content string) {
	if _, found := p.updates[worktree]; !found {
		p.updates[worktree] = reftable.Update{Refs: map[string]string{}, Logs: map[string]string{}}
	}
	if ref, isLog := strings.CutPrefix(own, "logs/"); isLog {
		p.updates[worktree].Logs[ref] = content
	} else {
		p.updates[worktree].Refs[own] = strings.TrimSpace(content)
	}
}

func (p *planner) planPacked() error {
	if len(p.toPack)+len(p.toUnpack) == 0 {
		return nil
	}
	path := p.refs + "/packed-refs"
	was, err := readFile(p.tree, path)
	data := withoutPacked(was, p.toUnpack)
	if len(p.toPack) > 0 {
		refs := parsePacked(data)
		maps.Copy(refs, p.toPack)
		data = encodePacked(refs)
	}
	if err != nil || bytes.Equal(data, was) {
		return err
	}
	return p.writeData(path, data)
}

// hold has the transaction take git's lock on a real file, and fail if that file is no longer as it was read.
func (p *planner) hold(path string) {
	disk, isReal := p.tree.(*Disk)
	if !isReal {
		return
	}
	p.plan.Locks = append(p.plan.Locks, path+".lock")
	if v, _ := disk.File(path); !v.Mode.IsDir() { // writing it reports any error
		p.plan.Unchanged[path] = disk.stats[path]
	}
}

// remove deletes a regular file or a link.
func (p *planner) remove(path string) error {
	now, err := p.tree.File(path)
	if err != nil || now.Mode.IsDir() {
		return err
	}
	return p.write(path, overlay.Version{})
}

func (p *planner) writeData(path string, data []byte) error {
	mode := p.dirMode & 0o666
	if now, _ := p.tree.File(path); now.Mode.IsRegular() { // write reports any error
		mode = now.Mode
	}
	return p.write(path, overlay.WithData(mode, data))
}

// write plans for path to hold v, whatever is there now, and plans any missing parent directories.
func (p *planner) write(path string, v overlay.Version) error {
	now, err := p.tree.File(path)
	if err != nil || now.Same(v) {
		delete(p.out, path)
		return err
	}
	p.out[path] = overlay.Entry{Path: path, Before: now, After: v}
	if now.Mode.IsDir() && v.Mode.IsRegular() {
		return p.clear(path)
	}
	parent := fsx.Parent(path)
	if !v.Mode.Exists() || parent == p.path || parent == p.refs || p.out[parent].After.Mode.IsDir() {
		return nil
	}
	dir, err := p.tree.File(parent)
	if dir.Mode.IsDir() {
		delete(p.out, parent) // a deletion may have emptied it
		return nil
	}
	return cmp.Or(err, p.write(parent, overlay.Version{Mode: p.dirMode}))
}

// clear deletes the contents of a directory that a file is to replace, as when the ref a replaces a/b. Git leaves empty
// directories behind after deleting refs. Any ref still in the directory is being deleted too, or the merge would have
// refused the new ref.
func (p *planner) clear(dir string) error {
	return walk(p.tree, dir, func(path string, v overlay.Version) {
		p.out[path] = overlay.Entry{Path: path, Before: v}
	})
}

//go:build unix

package gitstate

import (
	"errors"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/text"
)

// takeWhole handles a repository or worktree that is created or deleted, file by file.
func (m *merger) takeWhole(own []overlay.Entry) error {
	why, err := m.whyNotWhole(own)
	if err != nil {
		return err
	}
	if why != "" {
		m.refuse(m.dir, why)
		return nil
	}
	if top := m.orphaned(); top != "" {
		why := "the worktree " + text.Path(top) + " would be left without it; apply both, with --outside if need be"
		takeTheirs := m.settle(m.dir, why)
		if !takeTheirs {
			return nil
		}
	}
	for _, e := range own {
		rel := e.Path[len(m.dir)+1:]
		if e.Flags&overlay.Virtual != 0 {
			if _, name := factName(e); isRef(name) && !e.Unchanged() {
				m.Refs = append(m.Refs, RefChange{m.dir, name, value(e.Before), value(e.After)})
			}
			continue
		}
		if rel == "index" && e.Before.Mode.IsRegular() {
			now, _, err := overlay.Real(e.Path, e.Before)
			read := indexReader(m.dir, m.all)
			before, beforeErr := read(e.Before)
			after, afterErr := read(now)
			if errors.Join(err, beforeErr, afterErr) == nil && len(Differences(before, after)) == 0 {
				e.Before = now // a git status since then is no edit
			}
		}
		m.out[e.Path] = e
	}
	return nil
}

// whyNotWhole says why the entries would not make a sound repository or worktree; "" if they would.
func (m *merger) whyNotWhole(own []overlay.Entry) (string, error) {
	head := overlay.Find(own, m.dir+"/HEAD")
	if head == nil || head.Before.Mode.Exists() {
		top := overlay.Find(m.all, m.dir)
		vanished := top != nil && top.Before.Mode.IsDir() && !fsx.Probe(m.dir).IsDir()
		leavesFile := func(e overlay.Entry) bool { return !e.Unchanged() && e.After.Mode.Exists() }
		if vanished && slices.ContainsFunc(own, leavesFile) {
			return "you deleted this repository, and the workspace has only parts of it", nil
		}
		return "", nil
	}
	if m.store == m.dir {
		return m.whyNotBorrow(own), nil
	}
	log := overlay.Find(own, m.dir+"/logs/HEAD")
	if inTables := overlay.Find(own, m.dir+factMark+"HEAD"); inTables != nil {
		head = inTables
		log = overlay.Find(own, m.dir+factMark+"logs/HEAD")
	}
	// A new worktree rests on the objects and branches of a repository that may have moved on.
	var objects []string
	if e := overlay.Find(own, m.dir+"/index"); e != nil {
		index, _ := indexReader(m.dir, m.all)(e.After) // HEAD stands for it if it can't be read
		objects = objectsOf(index.Entries)
	}
	if log != nil {
		lines, _, _ := readLog(log.After)
		for _, line := range lines {
			objects = append(objects, loggedObjects(line)...)
		}
	}
	if !m.require(objects...) {
		return objectsGone, nil
	}
	if m.Options.Undo {
		return "", nil
	}
	return m.whyNotSwitch(head, nil)
}

// whyNotBorrow judges a new repository that takes objects from another, as after git clone --shared.
func (m *merger) whyNotBorrow(own []overlay.Entry) string {
	if overlay.Find(own, m.dir+"/"+alternatesFile) == nil {
		return "" // it brings all its objects
	}
	var objects []string
	for _, e := range own {
		if e.Flags&overlay.Virtual != 0 || e.Path == m.dir+"/HEAD" {
			objects = append(objects, value(e.After))
		}
	}
	if !m.require(objects...) {
		return objectsGone
	}
	return ""
}

// orphaned returns the linked worktree that would stay while its git directory is deleted; "" if there is none.
func (m *merger) orphaned() (top string) {
	head := overlay.Find(m.all, m.dir+"/HEAD")
	if m.store == m.dir || head == nil || head.After.Mode.Exists() {
		return ""
	}
	top = Repo{}.Owning(m.dir).Top
	if overlay.Find(m.all, top+"/.git") != nil {
		return ""
	}
	return top
}

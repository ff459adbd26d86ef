//go:build linux

package gitstate

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

const stashRef = "refs/stash"

// finish moves the refs, each only from the value that the task started with, and merges their logs.
func (m *merger) finish() error {
	stash := m.dir + refMark + stashRef
	if e := overlay.Find(m.logs, m.dir+"/logs/"+stashRef); e != nil {
		if err := m.reflog(*e); err != nil {
			return err
		} else if _, changed := m.out[e.Path]; changed && overlay.Find(m.refs, stash) == nil {
			m.refs = append(m.refs, overlay.Entry{Path: stash})
		}
	}
	if len(m.refs) == 0 {
		return m.reflogs(nil)
	}
	packedPath := m.dir + "/packed-refs"
	packedFile, st, err := overlay.Real(packedPath, overlay.Version{})
	if err != nil {
		return err
	}
	packedData, err := packedFile.Read()
	if err != nil {
		return err
	}
	m.Unchanged[packedPath] = st
	m.lock(packedPath)
	moves, stay, err := m.chooseMoves(parsePacked(packedData))
	if err == nil {
		err = m.reflogs(stay)
	}
	if err != nil {
		return err
	}
	deleted := map[string]bool{}
	for _, ref := range moves {
		path := m.dir + "/" + ref.Name
		m.Refs, m.derived[path] = append(m.Refs, ref), true
		m.lock(path)
		if deleted[ref.Name] = ref.New == ""; deleted[ref.Name] {
			err = errors.Join(m.unlink(path), m.unlink(m.dir+"/logs/"+ref.Name))
		} else {
			err = m.writeData(path, []byte(ref.New+"\n"))
		}
		if err != nil {
			return err
		}
	}
	return m.dropPacked(packedPath, packedData, deleted)
}

// chooseMoves returns the refs that are to move, and the names of those that stay as the user has them.
func (m *merger) chooseMoves(packed map[string]string) (moves []RefChange, stay map[string]bool, _ error) {
	stay, deleted, inUse := map[string]bool{}, map[string]bool{}, m.branchesInUse()
	for _, e := range m.refs {
		name := e.Path[len(m.dir+refMark):]
		path, old, target := m.dir+"/"+name, packed[name], value(e.After)
		loose, st, err := overlay.Real(path, overlay.Version{})
		if err != nil {
			return nil, nil, err
		}
		if loose.Mode.IsRegular() {
			old = value(loose)
		}
		why := inUse[name]
		if log, merged := m.out[m.dir+"/logs/"+stashRef]; merged && name == stashRef {
			target = lastLogged(log.After) // the stash is its log, which has been merged
		} else if e.Before.Unknown || old != value(e.Before) {
			why = "you and the task both moved " + name
		}
		if old == target {
			continue
		} else if why != "" && !m.settle(path, why) {
			stay[name] = true
			continue
		}
		if !st.IsDir() {
			m.Unchanged[path] = st
		}
		moves, deleted[name] = append(moves, RefChange{m.dir, name, old, target}), target == ""
	}
	packedNames := slices.Sorted(maps.Keys(packed))
	moves = slices.DeleteFunc(moves, func(ref RefChange) bool {
		if ref.Old != "" {
			return false
		}
		others := slices.DeleteFunc(m.refsAround(ref.Name, packedNames), func(name string) bool { return deleted[name] })
		// No preference makes room: that would delete a branch that the task never saw.
		if path := m.dir + "/" + ref.Name; len(others) > 0 && m.Prefer(path) != diff.Mine {
			m.Conflicts[path] = "git can't have it beside your " + others[0] + "; rename that one"
		}
		stay[ref.Name] = len(others) > 0
		return stay[ref.Name]
	})
	return moves, stay, nil
}

// refsAround returns the real refs that a new one can't exist with: a and a/b/c, for a/b.
func (m *merger) refsAround(name string, packed []string) (others []string) {
	for above := path.Dir(name); above != "."; above = path.Dir(above) {
		if _, found := slices.BinarySearch(packed, above); found || fsx.Probe(m.dir+"/"+above).IsRegular() {
			others = append(others, above)
		}
	}
	for at, _ := slices.BinarySearch(packed, name+"/"); at < len(packed) && fsx.Beneath(packed[at], name); at++ {
		others = append(others, packed[at])
	}
	_ = fsx.Walk(m.dir+"/"+name, func(path string, st fsx.Stat) bool { // usually there is no such directory
		if !st.IsDir() {
			others = append(others, path[len(m.dir)+1:])
		}
		return true
	})
	return others
}

// branchesInUse says, by name, why moving a branch would put it out of step with
// a working tree. HEAD's log tells what each side did in that tree.
func (m *merger) branchesInUse() map[string]string {
	why, trees := map[string]string{}, []string{m.dir}
	linked, _ := fsx.Disk.ReadDir(m.dir + "/worktrees") // usually there are none
	for _, name := range linked {
		trees = append(trees, m.dir+"/worktrees/"+name)
	}
	for _, dir := range trees {
		if e := overlay.Find(m.all, dir+"/HEAD"); e != nil && !e.Unchanged() || !fsx.Probe(dir+"/logs/HEAD").IsRegular() {
			continue
		}
		head, _, _ := overlay.Real(dir+"/HEAD", overlay.Version{})
		current := strings.TrimPrefix(value(head), "ref: ")
		if log := overlay.Find(m.all, dir+"/logs/HEAD"); log == nil || log.Unchanged() {
			why[current] = "you have it checked out, and the task did not"
		} else if left := switchedFrom(*log); left != "" && "refs/heads/"+left != current {
			why["refs/heads/"+left] = "you have switched away from it, so its commits and their files would part; git switch back first"
			why[current] = "you have checked it out since"
		}
	}
	return why
}

// unlink deletes a file, unless a directory is to take its name.
func (m *merger) unlink(path string) error {
	if m.out[path].After.Mode.IsDir() || !fsx.Probe(path).IsRegular() {
		return nil
	}
	return m.write(path, overlay.Version{})
}

func (m *merger) dropPacked(path string, data []byte, deleted map[string]bool) error {
	var kept []byte
	dropping := false
	for line := range bytes.Lines(data) {
		if line[0] != '^' { // which belongs to the tag above it
			_, name, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
			dropping = deleted[name]
		}
		if !dropping {
			kept = append(kept, line...)
		}
	}
	if len(kept) == len(data) {
		return nil
	}
	m.derived[path] = true
	return m.writeData(path, kept)
}

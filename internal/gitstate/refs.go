//go:build unix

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

// finish moves the refs, each only from the value that the task started with, and merges their logs.
func (m *merger) finish() error {
	if err := m.mergeStash(); err != nil {
		return err
	}
	packed, err := m.holdPacked()
	if err != nil {
		return err
	}
	moves, stay, err := m.chooseMoves(m.storedRefs(packed))
	if err != nil {
		return err
	}
	stay["HEAD"], err = m.head(moves)
	if err != nil {
		return err
	}
	if stay["HEAD"] {
		// The branch under the user's HEAD must then stay too.
		current := branchOf(m.stores.at(m.dir).head())
		stay[current] = true
		moves = slices.DeleteFunc(moves, func(ref RefChange) bool { return ref.Name == current })
	}
	if err := m.reflogs(stay); err != nil {
		return err
	}
	if err := m.move(moves, packed); err != nil {
		return err
	}
	return m.logOverrides()
}

// storedRefs returns the real refs that have no file of their own.
func (m *merger) storedRefs(packed []byte) map[string]string {
	if t := m.stores.at(m.dir).tables; t != nil {
		return t.refs
	}
	return parsePacked(packed)
}

// readLine returns what a small real file says; "" if it is missing or can't be read.
func readLine(path string) string {
	v, _, _ := overlay.Real(path, overlay.Version{})
	return value(v)
}

// holdPacked returns the file of packed refs, and keeps git from changing it, if any ref is to move.
func (m *merger) holdPacked() ([]byte, error) {
	if len(m.refs) == 0 || m.stores.at(m.dir).tables != nil {
		return nil, nil
	}
	path := m.dir + "/packed-refs"
	file, st, err := overlay.Real(path, overlay.Version{})
	if err != nil {
		return nil, err
	}
	m.Unchanged[path] = st
	m.lock(path)
	return file.Read()
}

func (m *merger) move(moves []RefChange, packed []byte) error {
	deleted := map[string]bool{}
	for _, ref := range moves {
		path := m.dir + "/" + ref.Name
		m.Refs = append(m.Refs, ref)
		m.derived[path] = true
		m.lock(path)
		var err error
		if ref.New == "" {
			deleted[ref.Name] = true
			err = errors.Join(m.unlink(path), m.unlink(m.dir+"/logs/"+ref.Name))
		} else {
			err = m.writeData(path, []byte(ref.New+"\n"))
		}
		if err != nil {
			return err
		}
	}
	return m.dropPacked(m.dir+"/packed-refs", packed, deleted)
}

// chooseMoves returns the refs that are to move, and the names of those that stay as the user has them.
func (m *merger) chooseMoves(packed map[string]string) (moves []RefChange, stay map[string]bool, _ error) {
	stay = map[string]bool{}
	deleted := map[string]bool{}
	if len(m.refs) == 0 {
		return nil, stay, nil
	}
	inUse := m.branchesInUse()
	for _, e := range m.refs {
		name := e.Path[len(m.dir+factMark):]
		ref := RefChange{m.dir, name, packed[name], value(e.After)}
		loose, st, err := m.real(m.dir+"/"+name, overlay.Version{})
		if err != nil {
			return nil, nil, err
		}
		if loose.Mode.IsRegular() {
			ref.Old = value(loose)
		}
		if log, merged := m.out[m.dir+"/logs/"+stashRef]; merged && name == stashRef && ref.New == "" {
			ref.New = lastLogged(log.After) // the stash is its log, which has been merged
			e.Before = oneLine(ref.Old)
		}
		if ref.Old == ref.New {
			continue
		}
		stay[name] = !m.mayMove(ref, e.Before, inUse[name])
		if stay[name] {
			continue
		}
		if !st.IsDir() {
			m.rely(m.dir+"/"+name, st)
		}
		moves = append(moves, ref)
		deleted[name] = ref.New == ""
	}
	return m.dropBlocked(moves, packed, deleted, stay), stay, nil
}

// mayMove judges one ref, which the task moved from base. inUse says why a working tree needs it as it is.
func (m *merger) mayMove(ref RefChange, base overlay.Version, inUse string) bool {
	path := m.dir + "/" + ref.Name
	why := inUse
	bothMoved := base.Unknown || ref.Old != value(base)
	if bothMoved && !m.isFastForward(ref, base) {
		if m.yieldsToUser(ref, base) {
			return false
		}
		why = describeRace(ref, base)
		m.noteDiverged(ref, base)
	}
	switch {
	case !m.require(ref.New):
		m.refuse(path, objectsGone)
		return false
	case ref.New == "" && inUse != "":
		m.refuse(path, inUse)
		return m.View
	case why == "":
		return true
	case !m.settle(path, why):
		return false
	}
	m.override(ref, value(base))
	return true
}

func describeRace(ref RefChange, base overlay.Version) string {
	switch {
	case base.Unknown:
		return "you and the task both moved " + ref.Name + " during one run, or you switched branch under it, " +
			"so that its commit may take back yours"
	case ref.Old == "":
		return "you deleted or renamed " + ref.Name + ", and the task moved it"
	}
	return "you and the task both moved " + ref.Name
}

// isFastForward reports whether the task has built on where the user has moved a ref.
func (m *merger) isFastForward(ref RefChange, base overlay.Version) bool {
	return m.onlyGrows(ref, base) && m.history(m.store).overtakes(ref.New, ref.Old, value(base))
}

// yieldsToUser reports whether the task's move of a ref adds nothing to the user's.
func (m *merger) yieldsToUser(ref RefChange, base overlay.Version) bool {
	if fsx.Beneath(ref.Name, "refs/remotes") && !m.Options.Undo {
		return true // it only remembers a fetch, and the next one sets it right
	}
	return m.onlyGrows(ref, base) && m.history(m.store).supersedes(ref.Old, ref.New, value(base))
}

func (m *merger) noteDiverged(ref RefChange, base overlay.Version) {
	if m.dir != m.repo.Common || !fsx.Beneath(ref.Name, "refs/heads") {
		return
	}
	fork := m.forkOf(m.all, ref, base)
	if IsObjectName(fork) && IsObjectName(ref.Old) && IsObjectName(ref.New) {
		m.Diverged = append(m.Diverged, Diverged{ref.Name, fork, ref.Old})
	}
}

// onlyGrows reports whether a ref that both sides moved is one line of commits, so that the later
// one can stand for both.
func (m *merger) onlyGrows(ref RefChange, base overlay.Version) bool {
	if m.Options.Undo || base.Unknown || !fsx.WithinAny(ref.Name, []string{"refs/heads", "refs/remotes"}) {
		return false
	}
	return fsx.Beneath(ref.Name, "refs/remotes") || m.forkOf(m.all, ref, base) != ""
}

// dropBlocked takes out the new refs that can't exist beside one of the user's, and notes in stay which those are.
func (m *merger) dropBlocked(moves []RefChange, packed map[string]string, deleted, stay map[string]bool) []RefChange {
	packedNames := slices.Sorted(maps.Keys(packed))
	return slices.DeleteFunc(moves, func(ref RefChange) bool {
		if ref.Old != "" {
			return false
		}
		others := slices.DeleteFunc(m.refsAround(ref.Name, packedNames), func(name string) bool {
			return deleted[name]
		})
		// No preference makes room: that would delete a branch that the task never saw.
		if path := m.dir + "/" + ref.Name; len(others) > 0 && m.Prefer(path) != diff.Mine {
			m.Conflicts[path] = "git can't have it beside your " + others[0] + "; rename that one"
		}
		stay[ref.Name] = len(others) > 0
		return stay[ref.Name]
	})
}

// refsAround returns the real refs that a new one can't exist with: a and a/b/c, for a/b.
func (m *merger) refsAround(name string, packed []string) (others []string) {
	for above := path.Dir(name); above != "."; above = path.Dir(above) {
		if _, found := slices.BinarySearch(packed, above); found || m.stores.at(m.dir).has(above) {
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

// unlink deletes a file, unless a directory is to take its name.
func (m *merger) unlink(path string) error {
	if m.out[path].After.Mode.IsDir() || !m.stores.at(m.dir).has(path[len(m.dir)+1:]) {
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

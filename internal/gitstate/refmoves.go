//go:build unix

package gitstate

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// A step holds files, and which refs it moved has to be read from them. A loose ref that the task wrote
// is plainly its own. A line of packed-refs is not: git rewrites that file whole, from all that it sees,
// and during a run it sees the user's refs change. So a packed value that is new may be
//
//	the task's   it moved the ref, and then ran git gc
//	nobody's     git gc packed a loose ref as it was
//	the user's   they moved the ref, and the task's git gc packed that
//
// The ref's log and the real repository mostly tell which. Where they don't, the base is unknown: a conflict.

// packing is the packed refs of one git directory around a step.
type packing struct {
	step
	dir string

	found, left, real map[string]string // at the start, at the end of the step, and the user's now
	foundUnknown      bool
	rewritten         bool // by the task
	raced             bool // the task may have seen a newer file than it began with
}

// movedRefs returns a fact for each ref in dir that a step has moved. members index into its entries.
func (s step) movedRefs(dir string, members []int) (moves []overlay.Entry) {
	names := s.writtenRefs(dir, members)
	if len(names) == 0 && overlay.Find(s.entries, dir+"/packed-refs") == nil {
		return nil
	}
	p := s.readPacking(dir)
	p.addRepacked(names)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		base, target, moved := p.moveOf(name)
		e := fact(dir, name, "", target)
		e.Before = base
		if moved && !e.Unchanged() {
			moves = append(moves, e)
		}
	}
	return moves
}

// writtenRefs returns the names of the refs whose file the task has written or deleted, or whose log it has deleted.
func (s step) writtenRefs(dir string, members []int) map[string]bool {
	names := map[string]bool{}
	for _, i := range members {
		e := &s.entries[i]
		name, isLog := strings.CutPrefix(e.Path[len(dir)+1:], "logs/")
		isDeleted := !e.After.Mode.Exists() && !e.Before.Mode.IsDir()
		mayBeFile := e.Before.Mode.IsRegular() || e.After.Mode.IsRegular() || e.Before.Unknown
		if validRef(name) && (isDeleted || mayBeFile && !isLog) {
			names[name] = true
		}
	}
	return names
}

func (s step) readPacking(dir string) *packing {
	path := dir + "/packed-refs"
	before, after := s.file(path)
	found, foundErr := readKnown(before)
	left, leftErr := readKnown(after)
	real, _ := fsx.ReadFile(fsx.Disk, path) // it may be missing
	p := &packing{step: s, dir: dir, found: parsePacked(found), real: parsePacked(real)}
	p.foundUnknown = foundErr != nil
	p.rewritten = overlay.Find(s.entries, path) != nil && leftErr == nil
	p.raced = s.mayHaveSeenChange(path)
	p.left = p.found
	if p.rewritten {
		p.left = parsePacked(left)
	}
	return p
}

// addRepacked adds the names of the refs whose lines the task may have changed.
func (p *packing) addRepacked(names map[string]bool) {
	if !p.rewritten {
		return
	}
	found := p.found
	if p.foundUnknown {
		found = p.real // the task may have deleted any of these
	}
	for _, packed := range []map[string]string{found, p.left} {
		for name := range packed {
			if found[name] != p.left[name] {
				names[name] = true
			}
		}
	}
}

// moveOf returns where the task found a ref and where it left it, if that is its own doing.
func (p *packing) moveOf(name string) (base overlay.Version, target string, moved bool) {
	path := p.dir + "/" + name
	base = p.baseOf(name)
	loose := overlay.Find(p.entries, path)
	if loose != nil && loose.After.Mode.IsRegular() {
		return base, value(loose.After), true
	}
	if loose == nil && p.before(path).Mode.IsRegular() && !p.mayHaveSeenChange(path) {
		return base, "", false // the loose file still hides the packed line
	}
	target = p.left[name]
	if loose == nil && !p.rewritten || target != "" && base.SameContent(oneLine(target)) {
		return base, "", false
	}
	if !p.raced && !p.mayHaveSeenChange(path) {
		return base, target, true
	}
	return p.racedMoveOf(name, base, target)
}

// racedMoveOf is moveOf for a ref that the task left packed or deleted, where the user has been at work too.
func (p *packing) racedMoveOf(name string, base overlay.Version, target string) (overlay.Version, string, bool) {
	path := p.dir + "/" + name
	unknown := overlay.Version{Unknown: true}
	real := p.realValue(name)
	isAsFound := real != "" && base.SameContent(oneLine(real))
	if !isAsFound && !p.before(path).Mode.Exists() && p.wasLoose(name) {
		base = unknown // the user has made that file, or has taken it away, during the run
	}
	loose := overlay.Find(p.entries, path)
	logged, logTells := p.loggedMove(name)
	if logged && target == real {
		target = lastLogged(p.after(p.dir + "/logs/" + name)) // a second git gc has packed the user's over the task's
	}
	// A deletion without a base may be only that of an empty directory, in which the user then made the ref.
	isOwn := logged || target == "" && loose != nil && !loose.Before.Unknown
	switch {
	case target == real && (base.Unknown || !isOwn):
		return base, "", false
	case isOwn && target == "" && !base.Mode.Exists():
		return unknown, "", true // the user's git has packed it since
	case isOwn:
		return base, target, true
	case logTells:
		return base, "", false
	case base.SameContent(oneLine(real)) && !p.isNewlyLoose(name):
		return base, target, true // the user has left it alone, or only packed it
	}
	return unknown, target, true
}

// baseOf returns the value that a ref had at the start.
func (p *packing) baseOf(name string) overlay.Version {
	loose := p.before(p.dir + "/" + name)
	switch {
	case loose.Unknown:
		return overlay.Version{Unknown: true}
	case loose.Mode.IsRegular():
		return oneLine(value(loose))
	case p.foundUnknown:
		return overlay.Version{Unknown: true}
	}
	return oneLine(p.found[name])
}

// wasLoose reports whether the task may have removed a file of the user's for a ref. A step
// lists what was in a directory that it removed only if the user still has that.
func (p *packing) wasLoose(name string) bool {
	path := p.dir + "/" + name
	if !p.mayHaveSeenChange(path) {
		return false
	}
	for ; fsx.Beneath(path, p.dir+"/refs"); path = fsx.Parent(path) {
		e := overlay.Find(p.entries, path)
		if e != nil && (!e.After.Mode.Exists() || e.Flags&overlay.Opaque != 0) {
			return true
		}
	}
	return false
}

// isNewlyLoose reports whether the user has written a ref's file during the run.
func (p *packing) isNewlyLoose(name string) bool {
	path := p.dir + "/" + name
	return fsx.Probe(path).IsRegular() && p.mayHaveSeenChange(path)
}

func (p *packing) realValue(name string) string {
	if loose := readLine(p.dir + "/" + name); loose != "" {
		return loose
	}
	return p.real[name]
}

// loggedMove reports whether a ref's log shows that the task has moved or deleted it.
// tells is false if there is no log to go by, as for a tag, or after git reflog expire.
func (p *packing) loggedMove(name string) (moved, tells bool) {
	path := p.dir + "/logs/" + name
	log := overlay.Find(p.entries, path)
	if log == nil {
		return false, p.before(path).Mode.IsRegular() || fsx.Probe(path).IsRegular()
	}
	if !log.After.Mode.Exists() {
		return true, true
	}
	lines, _, _ := readLog(log.After) // the merge reports one that can't be read
	if len(lines) == 0 {
		return false, false
	}
	real, _, _ := overlay.Real(path, log.Before)
	_, atStart, _ := readLog(log.Before)
	_, users, _ := readLog(real)
	last := logKey(lines[len(lines)-1])
	if atStart[last] > 0 || users[last] > 0 {
		return false, true
	}
	// A log that the user has since deleted or cut short may have had that line.
	isWhole := real.Mode.Exists() && real.Size > 0 && len(linesOnlyIn(log.Before, real)) == 0
	return isWhole, isWhole
}

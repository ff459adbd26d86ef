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

	atStart, atEnd, usersNow map[string]string

	startUnknown bool
	rewritten    bool // by the task
	fileRaced    bool // the task may have seen a newer file than it began with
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
		if base.Unknown && !s.wrote(dir+"/"+name) {
			e.Flags |= overlay.Rebased // the value may be the user's, so an earlier step's base must not vouch for it
		}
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

// wrote reports whether the task has written a regular file at a path.
func (s step) wrote(path string) bool {
	e := overlay.Find(s.entries, path)
	return e != nil && e.After.Mode.IsRegular()
}

func (s step) readPacking(dir string) *packing {
	path := dir + "/packed-refs"
	before, after := s.file(path)
	atStart, startErr := readKnown(before)
	atEnd, endErr := readKnown(after)
	usersNow, _ := fsx.ReadFile(fsx.Disk, path) // it may be missing; the merge reports any other error
	isWritten := overlay.Find(s.entries, path) != nil
	p := &packing{step: s, dir: dir, atStart: parsePacked(atStart), usersNow: parsePacked(usersNow)}
	p.startUnknown = startErr != nil
	p.rewritten = isWritten && endErr == nil
	p.fileRaced = usersNow != nil && s.mayHaveSeenChange(path)
	p.atEnd = p.atStart
	if p.rewritten {
		p.atEnd = parsePacked(atEnd)
	}
	return p
}

// addRepacked adds the names of the refs whose lines the task may have changed.
func (p *packing) addRepacked(names map[string]bool) {
	if !p.rewritten {
		return
	}
	found := p.atStart
	if p.startUnknown {
		found = p.usersNow // the task may have deleted any of these
	}
	for _, packed := range []map[string]string{found, p.atEnd} {
		for name := range packed {
			if found[name] != p.atEnd[name] {
				names[name] = true
			}
		}
	}
}

// moveOf returns where the task found a ref and where it left it, if that is its own doing.
func (p *packing) moveOf(name string) (base overlay.Version, target string, moved bool) {
	path := p.dir + "/" + name
	base = p.baseOf(name)
	target = p.atEnd[name]
	loose := overlay.Find(p.entries, path)
	looseRaced := p.mayHaveSeenChange(path)
	switch {
	case p.wrote(path):
		return base, value(loose.After), true
	case loose == nil && !p.rewritten:
		return base, "", false // only its log was deleted
	case loose == nil && p.before(path).Mode.IsRegular() && !looseRaced:
		return base, "", false // the loose file still hides the packed line
	case target != "" && base.SameContent(oneLine(target)):
		return base, "", false // it was packed as it was
	case !p.fileRaced && !looseRaced:
		return base, target, true
	}
	return p.racedMoveOf(name)
}

// racedMoveOf is moveOf for a ref that the task left packed or deleted, while the user was at work too.
func (p *packing) racedMoveOf(name string) (base overlay.Version, target string, moved bool) {
	unknown := overlay.Version{Unknown: true}
	base = p.racedBaseOf(name)
	target = p.atEnd[name]
	users := p.usersValue(name)
	log := p.logOf(name)
	// The task's git gc may have packed the user's value over what the task had done.
	// Under any other value the ref is alive, and has only lost its log.
	isUsers := target == users || !base.Unknown && log.explains(base, target)
	if target != "" && !isUsers {
		log.isDeleted = false
	}
	if log.isDeleted {
		target = ""
	} else if log.ownLine != "" && target == users {
		target = loggedObjects(log.ownLine)[1]
	}
	isDeleted := log.isDeleted || target == "" && p.removedLoose(name)
	isOwn := isDeleted || log.ownLine != ""
	switch {
	case target == users && (base.Unknown || !isOwn):
		return base, "", false // whoever did it, there is nothing to apply
	case isDeleted && !base.Mode.Exists():
		return unknown, "", true // it had a file, which the user's git has packed since
	case isOwn:
		return base, target, true
	case base.SameContent(oneLine(users)) && !p.isNewlyLoose(name):
		return base, target, true // the user has left it alone, or only packed it
	case log.explains(base, target):
		return base, "", false
	}
	return unknown, target, true
}

// racedBaseOf is baseOf, but doubts that a ref had no file if the task has removed one.
// The user may have made that, or taken it away, during the run.
func (p *packing) racedBaseOf(name string) overlay.Version {
	base := p.baseOf(name)
	isStillThere := base.Mode.Exists() && value(base) == p.usersValue(name)
	hadFile := p.before(p.dir + "/" + name).Mode.Exists()
	if !isStillThere && !hadFile && p.mayHaveRemovedUsersFile(name) {
		return overlay.Version{Unknown: true}
	}
	return base
}

// removedLoose reports whether the task has removed a ref's file. A removal without a base
// may be only that of an empty directory, in which the user then made the ref.
func (p *packing) removedLoose(name string) bool {
	loose := overlay.Find(p.entries, p.dir+"/"+name)
	return loose != nil && !loose.Before.Unknown
}

// baseOf returns the value that a ref had at the start.
func (p *packing) baseOf(name string) overlay.Version {
	loose := p.before(p.dir + "/" + name)
	switch {
	case loose.Unknown:
		return overlay.Version{Unknown: true}
	case loose.Mode.IsRegular():
		return oneLine(value(loose))
	case p.startUnknown:
		return overlay.Version{Unknown: true}
	}
	return oneLine(p.atStart[name])
}

// mayHaveRemovedUsersFile reports whether the task has removed a ref's file, or a directory above it,
// where the user has changed something. A step omits the files in such a directory that the user has removed too.
func (p *packing) mayHaveRemovedUsersFile(name string) bool {
	path := p.dir + "/" + name
	if !p.mayHaveSeenChange(path) {
		return false
	}
	for ; fsx.Beneath(path, p.dir+"/refs"); path = fsx.Parent(path) {
		if p.removed(path) {
			return true
		}
	}
	return false
}

// removed reports whether the task has removed a path, even if it is a directory that it has made again.
func (s step) removed(path string) bool {
	e := overlay.Find(s.entries, path)
	return e != nil && (!e.After.Mode.Exists() || e.Flags&overlay.Opaque != 0)
}

// isNewlyLoose reports whether the user has written a ref's file during the run.
func (p *packing) isNewlyLoose(name string) bool {
	path := p.dir + "/" + name
	return fsx.Probe(path).IsRegular() && p.mayHaveSeenChange(path)
}

func (p *packing) usersValue(name string) string {
	if loose := readLine(p.dir + "/" + name); loose != "" {
		return loose
	}
	return p.usersNow[name]
}

// racedLog is what the two sides' logs of one ref say. A tag has none, and git gc takes lines out.
type racedLog struct {
	ownLine   string   // the task's last, if that is surely not the user's
	isDeleted bool     // by the task; git deletes a log along with its ref
	isKept    bool     // the user has one, and the task has not touched it
	users     []string // the user's lines, from the start and from now
}

func (p *packing) logOf(name string) (log racedLog) {
	path := p.dir + "/logs/" + name
	before, after := p.file(path)
	real, _, _ := overlay.Real(path, before)
	atStart, _, _ := readLog(before) // the merge reports one that can't be read
	now, _, _ := readLog(real)
	log.users = slices.Concat(atStart, now)
	if overlay.Find(p.entries, path) == nil {
		log.isKept = real.Mode.Exists()
		return log
	}
	allAreDeleted := p.removed(p.dir+"/logs") || p.removed(p.dir+"/logs/HEAD")
	log.isDeleted = !after.Mode.Exists() && !allAreDeleted
	tasks, _, _ := readLog(after)
	// A log that the user has since deleted or cut short may have had any line.
	isWhole := len(now) > 0 && len(linesOnlyIn(before, real)) == 0
	if !isWhole || len(tasks) == 0 {
		return log
	}
	last := tasks[len(tasks)-1]
	isUsers := slices.ContainsFunc(log.users, func(line string) bool { return logKey(line) == logKey(last) })
	if !isUsers && len(loggedObjects(last)) == 2 {
		log.ownLine = last
	}
	return log
}

// explains reports whether the user's log accounts for the value that the task has left.
// A value from before the run does not: the task may have gone back to it.
func (log racedLog) explains(base overlay.Version, target string) bool {
	if target == "" {
		return log.isKept // git deletes the log with the ref
	}
	for _, line := range slices.Backward(log.users) {
		from, rest, _ := strings.Cut(line, " ")
		to, _, _ := strings.Cut(rest, " ")
		switch {
		case to == value(base):
			return false // the other lines are older than the run
		case to == target:
			return true
		case from == value(base):
			return false // likewise, though git gc has taken out the line before
		}
	}
	return false
}

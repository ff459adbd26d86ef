package rollback

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

type scenario struct {
	name     string
	from, to tree
	locks    []string
}

var files = scenario{name: "files",
	from: tree{"/replaced": file("old"), "/d": dir(0o755), "/d/deleted": file("gone")},
	to:   tree{"/replaced": file("new"), "/d": dir(0o755), "/d/added": file("fresh")},
}

var scenarios = []scenario{files, {
	name: "directories",
	from: tree{"/old": dir(0o755), "/old/sub": dir(0o750), "/old/sub/f": file("deep"), "/old/l": link("sub")},
	to:   tree{"/new": dir(0o755), "/new/empty": dir(0o700), "/new/f": file("")},
}, {
	name: "types",
	from: tree{"/a": file("a file"), "/b": dir(0o755), "/b/f": file("inside")},
	to:   tree{"/a": dir(0o555), "/a/f": file("within"), "/b": link("a")},
}, {
	name: "read-only",
	from: tree{
		"/ro":       dir(0o555),
		"/ro/f":     file("old"),
		"/ro/old":   dir(0o555),
		"/ro/old/f": {fsx.Regular | 0o444, "gone"},
	},
	to: tree{"/ro": dir(0o555), "/ro/f": file("new"), "/ro/new": dir(0o500)},
}, {
	name:  "locks",
	from:  tree{"/.git": dir(0o755), "/.git/index": file("old")},
	to:    tree{"/.git": dir(0o755), "/.git/index": file("new")},
	locks: []string{"/.git/index.lock", "/.git/HEAD.lock"},
}, {
	name:  "made read-only", // around the locks and staging, which must still go
	from:  tree{"/.git": dir(0o755), "/.git/index": file("old")},
	to:    tree{"": dir(0o555), "/.git": dir(0o555), "/.git/index": file("new")},
	locks: []string{"/.git/index.lock"},
}}

// large has so many files and directories that both stages sync whole filesystems.
func large() scenario {
	s := scenario{name: "large", from: tree{}, to: tree{}}
	for i := range fewSyncs + 1 {
		name := fmt.Sprintf("/d%02d", i)
		s.from[name], s.to[name], s.to[name+"/l"] = dir(0o755), dir(0o755), link(name)
	}
	s.from["/z"], s.to["/z"] = file("old"), file("new")
	return s
}

// outcome is what is already settled about a change when a crash comes.
type outcome int

const (
	either outcome = iota
	applied
	notApplied
)

// sweep crashes one change, and counts the states that it checks.
type sweep struct {
	change
	wrap   func(*crashfs.FS) fsx.FS // what the apply sees, if not the disk itself
	cuts   int                      // power cuts at each point, each with its own seed
	nested bool                     // crash each recovery too
	seed   uint64

	points, states int
}

// aftermaths visits what a kill and some power cuts leave of fs.
func (s *sweep) aftermaths(fs *crashfs.FS, cuts int, visit func(*crashfs.FS) error) error {
	s.points++
	for range cuts {
		s.seed++
		seed := s.seed
		if seed%3 == 0 {
			seed = 0 // losing everything is too telling to leave to chance
		}
		if err := visit(fs.PowerCut(seed)); err != nil {
			return fmt.Errorf("power cut with seed %d: %w", seed, err)
		}
	}
	if err := visit(fs); err != nil {
		return fmt.Errorf("kill: %w", err)
	}
	return nil
}

// recovered checks that the next process leaves the tree that the journal says, and nothing else.
func (s *sweep) recovered(fs *crashfs.FS, want outcome) (p *process, got outcome, err error) {
	s.states++
	p, err = s.start(fs)
	if err != nil {
		return nil, got, fmt.Errorf("recovery: %w", err)
	}
	whole, got := s.from, notApplied
	if p.committed[s.id] {
		whole, got = s.to, applied
	}
	switch {
	case want != either && got != want:
		err = fmt.Errorf("committed is %t, against what was acknowledged", got == applied)
	case p.pending.ID != "" || len(p.recovery.Edited) > 0:
		err = fmt.Errorf("recovery left %+v, and found edits in %q", p.pending, p.recovery.Edited)
	default:
		err = differs(readTree(fs, fsx.Parent(project)), inHome(whole))
	}
	return p, got, err
}

// inHome is the project seen from its parent, where staging may also go.
func inHome(t tree) tree {
	home := tree{"": dir(0o700)}
	for path, e := range t {
		home["/"+fsx.Base(project)+path] = e
	}
	return home
}

// survives checks recovery from fs, and that the change can then be made, or else undone.
func (s *sweep) survives(fs *crashfs.FS, want outcome) error {
	p, got, err := s.recovered(fs, want)
	if err != nil {
		return err
	}
	next := s.change
	next.id += "-again"
	if got == applied {
		next = s.reverse(s.plan(s.fs))
	}
	err = errors.Join(p.collect(fs), next.apply(fs, next.plan(fs)), differs(readTree(fs, project), next.to))
	if err != nil {
		return fmt.Errorf("afterwards, %s: %w", next.id, err)
	}
	return nil
}

// survivesAgain is survives with the recovery crashed at each of its operations too.
func (s *sweep) survivesAgain(fs *crashfs.FS, want outcome) (err error) {
	var got outcome
	disk := fs.Clone()
	crashes := disk.Crashes(func() { _, got, err = s.recovered(disk, want) })
	for i := 0; err == nil && i < len(crashes); i++ {
		if i == len(crashes)-1 {
			want = got // the user has seen it
		}
		if err = s.aftermaths(crashes[i].FS, 1, func(fs *crashfs.FS) error {
			_, _, err := s.recovered(fs, want)
			return err
		}); err != nil {
			err = fmt.Errorf("then in recovery before %v: %w", crashes[i].Op, err)
		}
	}
	if err != nil {
		return err
	}
	return s.survives(fs, want)
}

func (s *sweep) run() (err error) {
	disk := s.fs.Clone()
	var fs fsx.FS = disk
	if s.wrap != nil {
		fs = s.wrap(disk)
	}
	crashes := disk.Crashes(func() { err = s.apply(fs, s.plan(s.fs)) })
	for i := 0; err == nil && i < len(crashes); i++ {
		want, cuts := either, s.cuts
		if i == len(crashes)-1 {
			want, cuts = applied, 6*cuts
		}
		if err = s.aftermaths(crashes[i].FS, cuts, func(fs *crashfs.FS) error {
			// A kill leaves the most for a second crash to lose, so only that is always followed by one.
			if s.nested && (fs == crashes[i].FS || i%8 == 0) {
				return s.survivesAgain(fs, want)
			}
			return s.survives(fs, want)
		}); err != nil {
			err = fmt.Errorf("%s, before operation %d (%v): %w", s.id, i, crashes[i].Op, err)
		}
	}
	return err
}

// eachChange runs test on the apply and on the undo of each scenario in each setting.
func eachChange(t *testing.T, scenarios []scenario, settings []setting, test func(*testing.T, change)) {
	for _, s := range scenarios {
		for _, where := range settings {
			t.Run(s.name+"/"+where.name, func(t *testing.T) {
				m := newChange(t, s, where)
				test(t, m)
				test(t, m.made(t))
			})
		}
	}
}

func TestCrashAtEveryOperation(t *testing.T) {
	points, states := 0, 0
	crash := func(nested bool) func(*testing.T, change) {
		return func(t *testing.T, m change) {
			s := sweep{change: m, cuts: 1, nested: nested}
			must(t, s.run())
			points, states = points+s.points, states+s.states
		}
	}
	eachChange(t, scenarios, settings, crash(true))
	eachChange(t, []scenario{large()}, []setting{otherVolume}, crash(false))
	t.Logf("swept %d crash points, and recovered from %d states", points, states)
}

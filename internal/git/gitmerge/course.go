package gitmerge

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// The user goes on while a workspace stands still. Before its files are merged with theirs, up to two shifts make the
// base fit:
//
//	advance   to the last of the user's commits that the task has taken in, as by a rebase.
//	          What came with those commits is then no change of the task's.
//	switch    to the commit that the user is on, if the apply takes them from there to the task's.
//	          Their later commits then leave the files, as with git switch.
//
// An advance may be stored. A switch never is: applied without its HEAD, it would take back the user's commits.

// course is where the two sides of a still workspace have got to.
type course struct {
	began, at gitstate.HEAD // the ground's, after any advance; and the workspace's
	real      gitstate.HEAD
	isSwitch  bool  // the task has switched, and not only moved its branch
	broken    error // why the commits can't be compared

	advanced, switched []overlay.Entry
	names              []string        // that the switch changes
	edited             map[string]bool // the paths among those that the user has not committed
}

// A base of HEAD may have more lines than a HEAD part.
const (
	// AnchorMark keeps the base apart from a HEAD at the same commit, so that the entry stays a change.
	AnchorMark = "anchor\n"
	// takenMark is followed by the last of the user's commits that the task has taken in.
	takenMark = "has "
)

// HeadEntry returns the entry for a HEAD that a task has moved.
func HeadEntry(r gitrepo.Repo, began, at gitstate.HEAD) overlay.Entry {
	return Part(r.Dir+"/HEAD", began.Part()+AnchorMark, at.Part())
}

func takenIn(base overlay.Version) string {
	_, commit, _ := strings.Cut(contentOf(base), "\n"+takenMark)
	return strings.TrimSpace(commit)
}

// withTakenIn returns a base of HEAD that names a commit which the task has taken in.
func withTakenIn(base overlay.Version, commit string) overlay.Version {
	return overlay.WithData(0o644, []byte(HeadOf(base).Part()+takenMark+commit+"\n"))
}

// findCourse returns nil unless the workspace stands still. It makes the advance.
func (j *job) findCourse() *course {
	head := overlay.Find(j.entries, j.repo.Dir+"/HEAD")
	common, worktree := gitdir.CommonOf(j.repo.Dir)
	if WhyStill(j.repo, j.entries) == "" || head == nil || !head.IsVirtual() || !j.dir(common).Has(worktree) {
		return nil
	}
	c := &course{began: HeadOf(head.Before), at: HeadOf(head.After)}
	c.isSwitch = c.began.Target() != c.at.Target()
	c.real, c.broken = j.dir(common).HEAD(worktree)
	if first := j.moveOf(c.began); first != nil && c.began.Commit == "" && !j.Undo {
		// A branch that the task had deleted before the user went to it only seemed new. The files were its commit's.
		c.began.Commit = ValueOf(first.Before)
	}
	if c.broken == nil {
		c.broken = j.withOwnIndex(c)
	}
	if c.broken == nil && j.View == nil {
		c.broken = j.advance(c, takenIn(head.Before))
	}
	return c
}

// withOwnIndex gives the workspace an entry for the index, which one that an older ws sealed may lack.
func (j *job) withOwnIndex(c *course) error {
	path := j.repo.Dir + "/index"
	if overlay.Find(j.entries, path) != nil {
		return nil
	}
	users, err := j.repo.Index()
	if err != nil {
		return err
	}
	change, err := j.history(j.repo.Common).compare(c.began.Commit, c.real.Commit)
	change.from.TakeFlags(users)
	staged := string(users.Replacing(change.from, change.names).Encode())
	j.entries = overlay.Compose(j.entries, []overlay.Entry{Part(path, staged, staged)})
	return err
}

func (j *job) advance(c *course, taken string) error {
	commit, err := j.lastTakenIn(c, taken)
	if err != nil {
		return err
	}
	s, err := j.newShifting(j.entries, c.began.Commit, commit)
	if err == nil {
		c.advanced, err = s.shifted()
	}
	if err != nil && c.at != c.real { // at the same commit, the entries can be merged without the ground's
		return err
	}
	if commit != c.began.Commit {
		c.began.Commit = commit
		head := HeadEntry(j.repo, c.began, c.at)
		head.Flags |= overlay.Rebased
		c.advanced = overlay.Compose(c.advanced, []overlay.Entry{head})
	}
	if changed(j.entries, j.repo.Common+"/logs/refs/stash") == nil || j.Undo || c.isSwitch {
		return nil
	}
	s, err = j.newShifting(overlay.Compose(j.entries, c.advanced), commit, c.real.Commit)
	c.advanced = overlay.Compose(c.advanced, s.unstashed())
	return err
}

// lastTakenIn returns the last of the user's commits that the workspace has. taken is one that a step has noted, or "".
func (j *job) lastTakenIn(c *course, taken string) (string, error) {
	h := j.history(j.repo.Common)
	move := j.moveOf(c.at)
	isOnSameBranch := c.at.Branch != "" && c.at.Branch == c.real.Branch
	switch {
	case j.Undo && c.isSwitch && c.at.Target() == c.real.Target():
		return c.at.Commit, nil // the user has switched back, which has put the files in order
	case j.Undo, move != nil && move.Before.Unknown:
		return c.began.Commit, nil // the move may have the user's commits, and not their changes
	case c.at.Commit == c.real.Commit:
		return c.at.Commit, nil
	case (isOnSameBranch || !c.isSwitch) && j.isDelivered(c.at):
		return c.at.Commit, nil // as after git switch main
	}
	last := c.began.Commit
	if h.Contains(c.at.Commit, taken) {
		last = taken // the user may have amended or dropped that commit since
	}
	if c.real.Commit == last {
		return last, nil
	}
	if gitstate.Overtakes(h, c.at.Commit, c.real.Commit, last) {
		return c.real.Commit, nil
	}
	common, err := h.mergeBase(c.at.Commit, c.real.Commit)
	if common == "" || h.Contains(last, common) {
		return last, err
	}
	return common, nil
}

// isDelivered reports whether the user's branch has all that the task has done to the branch under its HEAD.
func (j *job) isDelivered(at gitstate.HEAD) bool {
	move := j.moveOf(at)
	if move == nil {
		return at.Branch != ""
	}
	real, _ := j.dir(j.repo.Common).Read(at.Branch) // the merge reports one that can't be read
	users := real.Value(at.Branch)
	h := j.history(j.repo.Common)
	hasAdded := h.Contains(at.Commit, ValueOf(move.Before))
	if !move.Before.Mode.Exists() {
		hasAdded = !h.Contains(HeadOf(overlay.Find(j.entries, j.repo.Dir+"/HEAD").Before).Commit, at.Commit)
	}
	return users == at.Commit || hasAdded && h.Contains(users, at.Commit)
}

// moveOf returns the entry that moves the branch under a HEAD; nil if there is none.
func (j *job) moveOf(head gitstate.HEAD) *overlay.Entry {
	if head.Branch == "" {
		return nil
	}
	return changed(j.entries, j.repo.Common+"/"+head.Branch)
}

// mergeStill is mergeChecked for a workspace that stands still.
func (j *job) mergeStill() ([]overlay.Entry, *Resolution, error) {
	c := j.course
	entries := overlay.Compose(j.entries, c.advanced)
	carrier := j.switchingRef()
	if carrier.Name != "" && c.broken == nil {
		c.broken = j.planSwitch(entries)
	}
	merged, res, err := j.mergeChecked(overlay.Compose(entries, c.switched))
	if err == nil && len(c.switched) > 0 && !res.moves(carrier.Dir, carrier.Name) {
		c.switched, c.names, c.edited = nil, nil, nil // HEAD stays after all, and so must the files
		merged, res, err = j.mergeChecked(entries)
	}
	if err != nil {
		return nil, nil, err
	}
	res.Switched = c.switched
	res.edited = c.edited
	return merged, res, nil
}

// switchingRef names the ref whose move takes the user to the task's commit, if one does. That is HEAD
// if the task switched, and the branch if the user is on the same one and has no commits of their own on it.
func (j *job) switchingRef() RefChange {
	c := j.course
	move := j.moveOf(c.at)
	switch {
	case c.real.Commit == c.began.Commit:
	case j.Undo && (c.real.Branch == "" || c.real.Branch != c.began.Branch || j.moveOf(c.real) != nil):
	case c.at.Target() != c.real.Target() && c.isSwitch:
		return RefChange{Dir: j.repo.Dir, Name: "HEAD"}
	case c.at.Target() != c.real.Target() || move == nil || move.Before.Unknown:
	case ValueOf(move.Before) == c.real.Commit,
		gitstate.Overtakes(j.history(j.repo.Common), c.at.Commit, c.real.Commit, ValueOf(move.Before)):
		return RefChange{Dir: j.repo.Common, Name: c.at.Branch}
	}
	return RefChange{}
}

// planSwitch works out what checking out the workspace's HEAD does to the user's files.
func (j *job) planSwitch(entries []overlay.Entry) error {
	c := j.course
	s, err := j.newShifting(entries, c.began.Commit, c.real.Commit)
	if err != nil {
		return err
	}
	switched, err := s.shifted()
	if err != nil {
		return err
	}
	if j.LeftOut != nil {
		switched = slices.DeleteFunc(switched, func(e overlay.Entry) bool { return j.LeftOut(e.Path) })
	}
	c.names = s.change.names
	c.switched = withEmptiedDirs(switched, entries, j.repo.Top, s.staged)
	c.edited = map[string]bool{}
	for _, name := range s.files() {
		now, _, _ := overlay.Real(s.path(name), overlay.Version{}) // the merge reports what can't be read
		c.edited[s.path(name)] = !now.SameContent(s.new[name])
		if e := overlay.Find(c.switched, s.path(name)); e != nil && e.Before.Unknown && !c.edited[e.Path] {
			e.Before = now // whatever the task started from, the user's commit keeps all of their version
		}
	}
	return nil
}

// isSwitched reports whether a switch changes what a worktree stages under a name.
func (m *merger) isSwitched(worktree, name string) bool {
	if m.course == nil || dirOf(m.path, worktree) != m.repo.Dir {
		return false
	}
	_, found := slices.BinarySearch(m.course.names, name)
	return found
}

// Advance is a still workspace's advance.
type Advance struct {
	// Entries replace some of the workspace's, and add to them. The Before of each file is the ground's new version.
	Entries []overlay.Entry
	// HasRejoined means that the workspace is on the user's branch again, with no commit that the user lacks.
	HasRejoined bool
	// MayFollow is HasRejoined, unless the user may only be having a look at where the task has gone.
	MayFollow bool
	// Apart are the paths in which the user's commit differs from the ground's new one.
	Apart map[string]bool

	began, at, real gitstate.HEAD
}

// Advanced returns the advance of a workspace. It is zero unless the workspace stands still.
func Advanced(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, ground Ground) (Advance, error) {
	j, done := newJob(ctx, r, entries, Options{Ground: ground})
	defer done()
	c := j.findCourse()
	if c == nil || c.broken != nil {
		return Advance{}, cmp.Or(c, &course{}).broken
	}
	a := Advance{Entries: c.advanced, Apart: map[string]bool{}, began: c.began, at: c.at, real: c.real}
	a.HasRejoined = c.at.Branch != "" && c.at.Branch == c.real.Branch && c.began.Commit == c.at.Commit &&
		j.isDelivered(c.at)
	a.MayFollow = a.HasRejoined && (c.at != c.real || !c.isSwitch && j.moveOf(c.at) == nil)
	change, err := j.history(r.Common).compare(c.began.Commit, c.real.Commit)
	for _, name := range change.names {
		a.Apart[r.Top+"/"+name] = true
	}
	return a, err
}

// MayHaveRejoined is a quick test for Advance.HasRejoined, of a workspace whose task has moved HEAD.
func MayHaveRejoined(r gitrepo.Repo, entries []overlay.Entry, users gitstate.HEAD) bool {
	head := MovedHead(r, entries)
	if head == nil || users.Branch == "" || HeadOf(head.After).Branch != users.Branch {
		return false
	}
	move := changed(entries, r.Common+"/"+users.Branch)
	return move == nil || ValueOf(move.Before) != users.Commit
}

// Rejoining returns entries that make the user's HEAD, and its branch, the workspace's too.
func (a Advance) Rejoining(r gitrepo.Repo) []overlay.Entry {
	parts := []overlay.Entry{Part(r.Dir+"/HEAD", a.real.Part(), a.real.Part())}
	if a.HasRejoined {
		parts = append(parts, Part(r.Common+"/"+a.at.Branch, a.at.Commit+"\n", a.at.Commit+"\n"))
	}
	for i := range parts {
		parts[i].Flags |= overlay.Rebased
	}
	overlay.Sort(parts)
	return parts
}

// Over returns a ground as the advance leaves it. old may be nil.
func (a Advance) Over(old Ground) Ground {
	if len(a.Entries) == 0 {
		return old
	}
	return func(path string) (overlay.Version, bool, error) {
		if e := overlay.Find(a.Entries, path); e != nil && !e.Before.Unknown {
			return e.Before, true, nil
		}
		if old == nil {
			return overlay.Version{}, false, nil
		}
		return old(path)
	}
}

// IsElsewhere reports whether the user's HEAD is another than the workspace's.
func (a Advance) IsElsewhere() bool { return a.at != a.real }

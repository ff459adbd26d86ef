package gitmerge

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Replay describes a branch that both sides have moved, so that the task's commits must be made again on top of the
// user's.
type Replay struct {
	Branch    string // in full
	Tip, Mine string // the branch's commit in the workspace, and in the user's repository
	Base      string // the last commit of the branch that is not the task's

	// IsMerge means that the task has made a merge commit. A rebase would lose what that commit itself changed.
	IsMerge bool
	// IsRewritten means that a commit which both sides had was amended or dropped. A replay can't reproduce that.
	IsRewritten bool
	// Unreadable is why git can't list the commits, as when the user has pruned one that the task built on.
	Unreadable error
	// UsersValue, if set, is where the user has the branch, or "" if nowhere. Otherwise the user has it at Mine.
	UsersValue *string
	// IsCheckedOut means that the workspace is on the branch.
	IsCheckedOut bool
	// Committer is the name and the address on the task's last commit, for a git that knows no user.
	Committer [2]string
}

// Replays returns the branches of a workspace that need a replay. If one of them is checked out, it comes last.
func Replays(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) (all []Replay, _ error) {
	// Only the refs matter here, so neither the working files nor the objects are checked.
	j, done := newJob(ctx, r, entries, Options{Prefer: func(string) diff.Side { return diff.Neither }})
	defer done()
	_, res, err := j.merge(j.entries)
	if err != nil {
		return nil, err
	}
	h := j.history(r.Common)
	for _, d := range res.Diverged {
		replay := Replay{Branch: d.Branch, Mine: d.Mine, Base: d.Base}
		replay.Tip = ValueOf(overlay.Find(j.entries, r.Common+"/"+d.Branch).After)
		if common := h.MergeBase(d.Mine, replay.Tip); common != "" && !h.Contains(d.Base, common) {
			replay.Base = common // the task has included some of the user's commits already
		}
		h.describe(&replay)
		head := MovedHEAD(r, j.entries)
		replay.IsCheckedOut = head != nil && HEADOf(head.After).Branch == d.Branch
		all = append(all, replay)
	}
	if at := slices.IndexFunc(all, func(r Replay) bool { return r.IsCheckedOut }); at >= 0 {
		all = slices.Concat(all[:at], all[at+1:], all[at:at+1])
	}
	return all, nil
}

// UsersNewFiles names the files that the user's commits have added since Base. That commit may be only among the
// objects in entries, if the user's git gc has pruned it.
func (r Replay) UsersNewFiles(ctx context.Context, repo gitrepo.Repo, entries []overlay.Entry) ([]string, error) {
	h := newHistory(ctx, repo, repo.Common, entries)
	defer h.close()
	change, err := h.compare(r.Base, r.Mine)
	return slices.DeleteFunc(change.names, func(name string) bool { return len(change.from.Lookup(name)) > 0 }), err
}

// Replayed returns the sorted entries that take a workspace to the commit tip, which a replay has made. entries must
// have that commit's objects. Uncommitted work is carried along, in the files and in the index.
func Replayed(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, ground Ground, replay Replay, tip string,
) ([]overlay.Entry, error) {
	j, done := newJob(ctx, r, entries, Options{Ground: ground})
	defer done()
	line := j.logLine(replay.Tip, tip, "ws sync")
	logged := func(path string) overlay.Entry {
		earlier := contentOf(cmp.Or(overlay.Find(entries, path), &overlay.Entry{}).After)
		return Part(path, earlier, earlier+line)
	}
	move := Part(r.Common+"/"+replay.Branch, replay.Mine+"\n", tip+"\n")
	// If the user's branch has commits of the task's, those commits must still count as the task's.
	hasNoneOfTasks := replay.UsersValue != nil || replay.Base == ValueOf(overlay.Find(entries, move.Path).Before)
	if users := replay.UsersValue; users != nil && *users == "" {
		move.Before = overlay.Version{}
	} else if users != nil {
		move.Before = Part("", *users+"\n", "").Before
	}
	if hasNoneOfTasks {
		move.Flags |= overlay.Rebased
	}
	changes := []overlay.Entry{move, logged(r.Common + "/logs/" + replay.Branch)}
	if replay.IsCheckedOut {
		carried, err := j.carry(replay, tip)
		if err != nil {
			return nil, err
		}
		head := Part(r.Dir+"/HEAD", "", gitstate.HEAD{Branch: replay.Branch, Commit: tip}.Part())
		head.Before = MovedHEAD(r, entries).Before
		if hasNoneOfTasks {
			head.Before = withIncludedCommit(head.Before, replay.Mine)
		}
		head.Flags |= overlay.Rebased
		changes = append(append(changes, carried...), head, logged(r.Dir+"/logs/HEAD"))
	}
	overlay.Sort(changes)
	return changes, nil
}

// carry makes, in the workspace's files and index, the changes that lead from the workspace's commit to tip.
func (j *job) carry(replay Replay, tip string) (changes []overlay.Entry, _ error) {
	p := &positions{base: HEADOf(MovedHEAD(j.repo, j.entries).Before), real: j.repo.HEAD()}
	if err := j.ensureIndexEntry(p); err != nil {
		return nil, err
	}
	h := j.history(j.repo.Common)
	users, err := j.newBaseChange(j.entries, replay.Base, replay.Mine)
	if err != nil {
		return nil, err
	}
	own := users
	own.change, err = h.compare(replay.Tip, tip)
	if err != nil {
		return nil, err
	}
	inGround, err := Checkouts(j.repo, j.entries)[0].Files(j.ctx, own.files())
	if err != nil {
		return nil, err
	}
	for _, name := range own.files() {
		committed, pruneErr := inGround[name], error(nil)
		if committed.Unknown { // the user's git gc has pruned it, and the task's commit is the nearest version
			committed, pruneErr = users.fileFor(name, own.change.from, overlay.Version{})
		}
		e, err := j.entryFor(j.entries, own.path(name), committed)
		old, oldErr := users.fileFor(name, own.change.from, e.After)
		new, newErr := users.fileFor(name, own.change.to, e.After)
		if err := cmp.Or(err, pruneErr, oldErr, newErr); err != nil {
			return nil, err
		}
		changes = append(changes, carryFile(e, old, new))
	}
	staged, err := own.carryIndex()
	return append(changes, staged...), err
}

// fileFor returns a file of one of the task's commits. Only a blob that is also the user's goes through the user's
// filters. Any other blob gets the line endings of the working file like.
func (s baseChange) fileFor(name string, commit index.Index, like overlay.Version) (overlay.Version, error) {
	switch entry := commit.Lookup(name); {
	case len(entry) == 0:
		return overlay.Version{}, nil
	case len(s.change.from.Lookup(name)) > 0 && entry[0].Object == s.change.from.Lookup(name)[0].Object:
		return withGitMode(s.old[name], entry[0]), nil
	case len(s.change.to.Lookup(name)) > 0 && entry[0].Object == s.change.to.Lookup(name)[0].Object:
		return withGitMode(s.new[name], entry[0]), nil
	}
	blob, err := s.history(s.repo.Common).blob(commit.Lookup(name)[0])
	if commit.Lookup(name)[0].Mode().IsLink() {
		return overlay.Version{Mode: fsx.Link | 0o777, Link: string(blob.Source.Data)}, err
	}
	working, isText, _ := like.Text() // then the blob stays as it is
	if isText && bytes.Contains(working, []byte("\r\n")) && !bytes.Contains(blob.Source.Data, []byte("\r")) {
		blob = overlay.WithData(blob.Mode, bytes.ReplaceAll(blob.Source.Data, []byte("\n"), []byte("\r\n")))
	}
	return blob, err
}

// withGitMode gives a file the permissions of an index entry, if the two disagree on whether the file is executable.
func withGitMode(v overlay.Version, e index.Entry) overlay.Version {
	if v.Mode.IsRegular() && v.Mode&0o100 != e.Mode()&0o100 {
		v.Mode = fsx.Regular | e.Mode().Perm()
	}
	return v
}

// carryFile makes the change from old to new in a file of the workspace. A collision leaves conflict markers in the
// file, or, if the file can't hold markers, makes the entry a conflict.
func carryFile(e overlay.Entry, old, new overlay.Version) overlay.Entry {
	merged, collides := mergeVersions(old, new, e.After, diff.Neither)
	if collides && !e.Before.Unknown {
		// What collides may be an uncommitted edit that the ground has, and that the user has revised since.
		merged, collides = mergeVersions(e.Before, withChange(e.Before, old, new), e.After, diff.Neither)
	}
	switch {
	case !collides:
	case diff.HasMarkers(merged.Source.Data):
		e.Flags |= overlay.Marked
	default:
		e.Before = overlay.Version{Unknown: true} // it stays the workspace's, as a conflict
		return e
	}
	if !merged.Same(e.After) {
		e.After = merged
		e.After.Mtime = 0 // the present, so that a build notices
	}
	return e
}

// carryIndex makes s.change in the workspace's index. It returns the index's entry, and entries for the blobs that it
// has merged. A staged change that collides becomes unstaged, and remains in the working file.
func (s baseChange) carryIndex() (changes []overlay.Entry, _ error) {
	e := *overlay.Find(s.entries, s.repo.Dir+"/index")
	staged, err := IndexOf(e.After)
	if err != nil {
		return nil, err
	}
	m := s.newMerger(repository{path: s.repo.Common}, newResolution(), s.entries)
	merged := map[string][]index.Entry{}
	for _, name := range s.change.names {
		old, new, own := s.change.from.Lookup(name), s.change.to.Lookup(name), staged.Lookup(name)
		if index.Same(own, old) || !index.IsPlainFile(old) || !index.IsPlainFile(new) || !index.IsPlainFile(own) {
			continue
		}
		if object := m.mergeBlobs(old[0], new[0], own[0], gitrepo.MergeRule{}); object != "" {
			merged[name] = []index.Entry{index.NewEntry(name, own[0].Mode(), object)}
		}
	}
	s.change.to.TakeFlags(staged)
	carried := staged.With(s.change.to.Edited(merged), s.change.names, e.After.Mtime)
	e.After = overlay.WithData(0o644, carried.Encode())
	e.Flags |= overlay.Rebased
	return append(slices.Collect(maps.Values(m.out)), e), nil
}

// describe fills in what git says about the commits of a replay.
func (h *history) describe(replay *Replay) {
	merges, mergesErr := h.ask(replay.Tip, nil, "rev-list", "--merges", replay.Base+".."+replay.Tip)
	who, whoErr := h.ask(replay.Tip, nil, "log", "-1", "--no-show-signature", "--format=%cn%n%ce", replay.Tip)
	replay.Unreadable = cmp.Or(mergesErr, whoErr)
	replay.Committer[0], replay.Committer[1], _ = strings.Cut(strings.TrimSpace(who), "\n")
	replay.IsMerge = merges != ""
	replay.IsRewritten = !h.Contains(replay.Tip, replay.Base) || replay.IsMerge && !h.Contains(replay.Mine, replay.Base)
}

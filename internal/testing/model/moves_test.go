package model

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// midway stands for a step that ws has made in the middle of a task's script, whose files the model has not seen.
var midway = []*layer{{}}

// record stores a workspace's new model. If ws has made a step of it, so does the model.
func (s *scenario) record(name string, now space) {
	now.left = nil
	names, err := s.project.Names(s.t.Context())
	s.must(err)
	if !slices.Contains(names, name) {
		if lost := now.pending(); len(lost) > 0 {
			m := merge{workspace: name, theirs: lost, mine: s.real, result: s.real, parted: now.hasParted}
			s.checkMerge(m, "workspace "+name+" is gone")
		}
		delete(s.spaces, name)
		return
	}
	steps, err := s.workspace(name).Log(s.t.Context())
	s.must(err)
	if s.live != nil && name == s.live.name && len(steps) < len(now.steps) {
		now.steps = nil // it was closed, and has started anew around its task
	}
	for len(steps) > len(now.steps)+1 && steps[len(now.steps)].Label == "before your changes were merged in" {
		now.steps = append(slices.Clip(now.steps), midway)
	}
	if len(steps) == len(now.steps)+1 {
		now.steps = append(slices.Clip(now.steps), now.layers)
	}
	if len(steps) != len(now.steps) {
		s.fail("workspace %s has %d steps, want %d", name, len(steps), len(now.steps))
	}
	s.spaces[name] = now
}

// undoableAs notes an operation that has just replaced the workspace was.
func (s *scenario) undoableAs(kind, name string, was space, before tree) {
	s.undoable = append(s.undoable, operation{kind, name, was, s.spaces[name], before, s.real})
}

// somePath returns a pending path or one above it, or as often "" for everything.
func (s *scenario) somePath(name string) string {
	changed := slices.Sorted(maps.Keys(s.spaces[name].pending()))
	if len(changed) == 0 || s.random.IntN(2) == 0 {
		return ""
	}
	path := pick(s, changed)
	if isFact(path) {
		return ".git"
	}
	parts := strings.Split(path, "/")
	return strings.Trim(strings.Join(parts[:1+s.random.IntN(len(parts))], "/"), ".")
}

func (s *scenario) somePreference() string { return pick(s, []string{"", "", "mine", "workspace"}) }

func (s *scenario) apply() {
	name := s.anyName()
	s.applyTo(name, s.somePath(name), s.somePreference(), false)
}

// staleApply has the user edit between a review and the apply that expects it.
func (s *scenario) staleApply() { s.applyTo(s.anyName(), "", s.somePreference(), true) }

func (s *scenario) applyTo(name, path, prefer string, stale bool) {
	ctx, w, was := s.t.Context(), s.workspace(name), s.spaces[name]
	options := workspace.ApplyOptions{Paths: strings.Fields(path), Prefer: workspace.Prefer(prefer)}
	s.hasForeign.Store(false)
	reviewed, err := w.Review(ctx, workspace.ReviewOptions{Paths: options.Paths})
	s.must(err)
	if s.hasForeign.Load() { // this model has no commits, so applying a part of such a file is left to TestParted
		s.applyTo(name, "", prefer, stale)
		return
	}
	options.Expect = reviewed.Digest()
	pending := s.selectable(name, path)
	var patch bytes.Buffer
	conflicts := conflictsIn(reviewed.Review)
	if len(conflicts) == 0 {
		s.must(reviewed.WritePatch(ctx, &patch, review.PatchOptions{Context: 3, Verbatim: true}))
	}
	var view tree
	if path == "" && len(conflicts) == 0 && !stale {
		view, _ = s.peek(name)
	}
	if standsStill(was.pending()) {
		view = nil
	}
	var since delta
	if stale {
		s.tell("ws review -w %s", name)
		since = s.userRuns(s.script())
	}
	overruled := s.overruled(w, stale, prefer)

	s.tell("ws apply -w %s --expect --prefer=%s %s", name, prefer, path)
	before := s.real
	parted := s.noteParting(name, conflicts)
	outcome, err := w.Apply(ctx, options)
	if s.refused(err, outcome, path, stale || len(conflicts) > 0) {
		return
	}
	s.real = s.list(s.dir)
	if differences := compare(s.real, view); view != nil && len(differences) > 0 {
		s.fail("from what the apply gave to what a task saw:%v", differences)
	}
	applied := compare(before, s.real)
	for path := range since {
		if _, overwritten := applied[path]; overwritten && !isFact(path) {
			s.fail("%s was changed after the review, and the apply changed it all the same", path)
		}
	}
	taken, rest := splitForApply(pending, path)
	m := merge{workspace: name, theirs: taken, mine: before, result: s.real, prefer: prefer, parted: parted}
	m.conflicts = slices.Concat(conflicts, overruled)
	m.contended = slices.Concat(was.contended, restaged(pending, before))
	s.checkMerge(m, "the apply")
	s.checkGitMerge(m, outcome)
	if len(conflicts) == 0 && !stale {
		s.checkPatch(before, patch.Bytes())
	}
	s.record(name, was.only(rest))
	if s.newOperation("apply") {
		s.undoableAs("apply", name, was, before)
	} else if len(applied) > 0 {
		s.fail("the apply can't be undone")
	}
}

// overruled returns the conflicts that --prefer mine will settle after a stale review. One may be
// new, as when both had deleted a file and the user has put something there again.
func (s *scenario) overruled(w *workspace.Workspace, stale bool, prefer string) []string {
	if !stale || prefer != "mine" {
		return nil
	}
	now, err := w.Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	return conflictsIn(now.Review)
}

func holdsWhatWasDiscarded(f review.Finding) bool { return f.Rule == review.HoldsDrop }

// refused reports whether an apply did nothing, and fails if it had no reason to.
func (s *scenario) refused(err error, outcome *workspace.Outcome, path string, mayConflict bool) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, workspace.ErrConflict) && mayConflict && outcome != nil:
	case errors.Is(err, workspace.ErrUsage) && path != "":
	case errors.Is(err, workspace.ErrBlocked) && slices.ContainsFunc(outcome.Findings, holdsWhatWasDiscarded):
	default:
		s.fail("%v", err)
	}
	s.tell("  refused: %v", err)
	return true
}

// newOperation reports whether the latest thing in the audit trail is of the given kind, and new.
func (s *scenario) newOperation(kind string) bool {
	trail, err := s.project.AuditLog(s.t.Context())
	s.must(err)
	for len(trail) > 0 && trail[len(trail)-1].Type == "seen" {
		trail = trail[:len(trail)-1] // a running task's ws stores bases at any moment
	}
	if len(trail) == 0 {
		return false
	}
	last := trail[len(trail)-1]
	isNew := last.Seq > s.audited
	s.audited = last.Seq
	return isNew && last.Type == kind
}

func (s *scenario) discard() {
	name := s.anyName()
	path, was := s.somePath(name), s.spaces[name]
	pending := s.selectable(name, path)
	s.tell("ws discard -w %s %s", name, path)
	done, err := s.workspace(name).Discard(s.t.Context(), workspace.DiscardOptions{Paths: strings.Fields(path)})
	if s.refused(err, nil, path, false) {
		return
	}
	s.record(name, was.only(restAfterDiscard(pending, path)))
	if done.Undoable {
		s.undoableAs("discard", name, was, s.real)
	} else if lost := was.pending(); len(lost) > 0 {
		s.checkMerge(merge{theirs: lost, mine: s.real, result: s.real}, "the discard can't be undone")
	}
}

func (s *scenario) rewind() {
	name := s.anyName()
	was, exists := s.spaces[name]
	if !exists {
		return
	}
	step := s.random.IntN(len(was.steps) + 1)
	for step > 0 && slices.Equal(was.steps[step-1], midway) {
		step++
	}
	s.tell("ws rewind -w %s %d", name, step)
	s.must(s.workspace(name).Rewind(s.t.Context(), step))
	now := space{steps: was.steps[:step], hasParted: was.hasParted, contended: was.contended}
	if step > 0 {
		now.layers = was.steps[step-1]
	}
	s.record(name, now)
	if s.newOperation("rewind") {
		s.undoableAs("rewind", name, was, s.real)
	}
}

func (s *scenario) fork() {
	const name = "fork"
	if _, taken := s.spaces[name]; taken {
		return
	}
	from := s.anyName()
	s.tell("ws fork -w %s %s", from, name)
	_, err := s.workspace(from).Fork(s.t.Context(), name)
	s.must(err)
	s.record(name, s.spaces[from])
}

func (s *scenario) sync() { s.syncIn(s.anyName()) }

func (s *scenario) syncIn(name string) {
	was, w := s.spaces[name], s.workspace(name)
	s.tell("ws sync -w %s", name)
	before, _ := s.peek(name)
	done, err := w.Sync(s.t.Context(), nil)
	if !errors.Is(err, workspace.ErrConflict) {
		s.must(err)
	}
	if done.Step == 0 {
		return
	}
	isRef := func(name string) bool { return within(name, "refs") }
	if standsStill(was.pending()) || len(done.Replayed) > 0 || slices.ContainsFunc(done.Conflicts, isRef) {
		s.replayed(name, before, done.Step)
		return
	}
	status, err := w.Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	planned, pending := s.planned(status.Review), was.pending()
	after, _ := s.peek(name)
	rebased := delta{}
	renamed := map[string]string{}
	for _, mv := range (merge{theirs: pending, mine: s.real, result: planned}).moves() {
		if mv.byTask && slices.Contains(done.Merged, mv.to) {
			rebased[mv.from] = change{from: s.real[mv.from], loose: pending[mv.from].loose}
			renamed[mv.to] = mv.from
		}
	}
	for _, path := range slices.Concat(done.Merged, done.Marked) {
		c, mine, merged := pending[path], s.real[path], planned[path]
		if c.to.hasMarkers() && after[path] == c.to {
			continue // from an earlier sync, and nothing new collides
		}
		loose := c.loose || s.parted(name) || c.to.hasMarkers()
		if old := renamed[path]; !loose && old != "" {
			s.checkSynced(path, change{from: pending[old].from, to: c.to}, s.real[old], merged)
		} else if !loose {
			s.checkSynced(path, c, mine, merged)
		}
		if slices.Contains(done.Merged, path) {
			mine = c.nextBase(mine, merged)
		}
		rebased[path] = change{from: mine, to: merged, loose: loose}
	}
	s.record(name, was.with(&layer{changes: rebased, rebased: true}))
}

func (s *scenario) undo() {
	prefer := s.somePreference()
	s.tell("ws undo --prefer=%s", prefer)
	neutral, err := s.project.Undo(s.t.Context(), workspace.UndoOptions{DryRun: true, Live: true})
	if !errors.Is(err, workspace.ErrConflict) {
		s.must(err)
	}
	conflicts := conflictsIn(neutral.Review)
	if len(s.undoable) == 0 {
		if neutral.Operation != "" {
			s.fail("there is an unknown %s to undo", neutral.Operation)
		}
		return
	}
	op := s.undoable[len(s.undoable)-1]
	if len(conflicts) > 0 && maps.Equal(s.real, op.after) && s.vocabulary.isPlain() {
		s.fail("nothing has changed since the apply, yet undoing it conflicts in %q", conflicts)
	}
	before, committed := s.real, s.committedLines()
	done, err := s.project.Undo(s.t.Context(), workspace.UndoOptions{Prefer: workspace.Prefer(prefer), Live: true})
	if s.refused(err, &done.Outcome, "", len(conflicts) > 0) {
		return
	}
	if done.Operation != op.kind {
		s.fail("it undid a %q, and the latest operation is a %s", done.Operation, op.kind)
	}
	s.undoable = s.undoable[:len(s.undoable)-1]
	remaining := s.committedLines()
	for _, line := range committed {
		if !slices.Contains(remaining, line) {
			s.undoneInto[line] = done.Workspace
		}
	}
	s.real = s.list(s.dir)
	m := merge{
		theirs:    compare(op.after, op.before),
		mine:      before,
		result:    s.real,
		conflicts: conflicts,
		prefer:    prefer,
		undo:      true,
	}
	// Switching back leaves the commits that the user has made since on their branch, as git switch does.
	m.parted = op.before[headFact] != op.after[headFact] && before[positionFact] != op.after[positionFact]
	s.checkMerge(m, "the undo")
	s.checkGitMerge(m, &done.Outcome)
	s.tell("  into %s", done.Workspace)
	s.record(done.Workspace, s.restored(op, done.Workspace))
}

// restored returns the workspace into which an operation was undone, with the work done there since.
func (s *scenario) restored(op operation, name string) space {
	now, shared := s.spaces[name], op.became.layers
	steps, err := s.workspace(name).Log(s.t.Context())
	s.must(err)
	later := now.layers
	if len(later) >= len(shared) && slices.Equal(later[:len(shared)], shared) {
		later = later[len(shared):]
	}
	combined := len(steps) > 0 && slices.Equal(steps[len(steps)-1].Argv, []string{"ws", "undo"}) &&
		len(steps) == len(now.steps)+1
	if !combined {
		now.steps = op.was.steps
	}
	if !combined && !slices.ContainsFunc(later, func(l *layer) bool { return !l.rebased }) {
		later = nil // tasks have only touched files since, which made no step
	}
	now.layers = slices.Concat(op.was.layers, later)
	now.hasParted = now.hasParted || op.was.hasParted
	now.contended = slices.Concat(now.contended, op.was.contended)
	// What was undone is pending again, whichever base the later steps have been given.
	pending, first := now.pending(), delta{}
	since := space{layers: later}
	for path, c := range op.was.pending() {
		to, rebased := since.rebasedTo(path)
		_, isChangedSince := since.pending()[path]
		// If the user had made the same change, the apply wrote nothing, and later steps built on the user's version.
		wasAgreed := op.kind == "apply" && isChangedSince && c.to == op.before[path] && !isFact(path)
		if wasAgreed {
			c.from = c.to
		}
		if wasAgreed || c.to.kind == "d" && c.to == op.before[path] {
			now.contended = append(now.contended, path) // even if no later change shows it
		}
		// A later task has built on a directory to which both sides had given the same mode.
		isSameDir := rebased && to.kind == "d" && to == s.real[path]
		if rebased || wasAgreed {
			first[path] = change{
				from:      c.from,
				to:        to,
				raced:     c.raced || pending[path].raced || isSameDir,
				agreed:    isSameDir,
				unsaved:   c.unsaved,
				remade:    c.remade || pending[path].remade,
				uncertain: c.uncertain || pending[path].uncertain || wasAgreed,
				loose:     c.loose || pending[path].loose,
			}
		}
	}
	now = now.with(&layer{changes: first, rebased: true})
	return now
}

// collect runs gc, half the time with all but the latest undo data overdue.
func (s *scenario) collect() {
	config := pick(s, []string{"", "[gc]\nkeep = '1ns'\n"})
	s.tell("ws gc, with %q", config)
	s.must(os.MkdirAll(s.home+"/.config/ws", 0o755))
	s.must(os.WriteFile(s.home+"/.config/ws/config.toml", []byte(config), 0o644))
	done, err := s.project.GC(s.t.Context())
	s.must(err)
	if done.Expired > max(len(s.undoable)-1, 0) {
		s.fail("%d of %d operations expired", done.Expired, len(s.undoable))
	}
	s.undoable = s.undoable[done.Expired:]
}

// replayed follows a sync that has run git in a workspace, up to a step.
// If that left a rebase in progress, it gives up.
func (s *scenario) replayed(name string, before tree, step int) {
	now := s.spaces[name]
	now.left = nil
	s.spaces[name] = now
	after, _ := s.peek(name)
	changes := loosen(compare(before, after))
	s.noteLines(changes)
	now = now.with(&layer{changes: loosen(now.pending()), rebased: true}).with(&layer{changes: changes})
	for len(now.steps) < step {
		now.steps = append(slices.Clip(now.steps), now.layers)
	}
	s.spaces[name] = now
	const giveUp = "git rebase --abort || git merge --abort"
	if s.live == nil {
		s.runIn(name, giveUp)
		return
	}
	before = s.live.begin(name)
	changes = compare(before, s.live.look(giveUp))
	_, err := s.workspace(name).Checkpoint(s.t.Context(), "")
	s.must(err)
	s.live.seal(name, nil, []delta{changes})
}

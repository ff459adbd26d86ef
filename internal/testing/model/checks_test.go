package model

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

func conflictsIn(r *review.Review) (names []string) {
	for _, c := range r.Conflicts() {
		names = append(names, r.Name(c.Path))
	}
	return names
}

func (s *scenario) checkMerge(m merge, what string) {
	s.t.Helper()
	m.movesHead = m.movesHead || m.mine[positionFact] != m.result[positionFact]
	m.isJudged = s.byLine(m, m.parted)
	if err := m.check(); err != nil {
		s.fail("%s: %v", what, err)
	}
}

func (s *scenario) nodeOf(v overlay.Version) node {
	if !v.Mode.Exists() {
		return node{}
	}
	content, err := v.Read()
	s.must(err)
	n := node{kind: "f", mode: fmt.Sprintf("%o", v.Mode.Perm()), content: string(content)}
	if v.Mode.IsDir() {
		n.kind = "d"
	} else if v.Mode.IsLink() {
		n.kind = "l"
	}
	return n
}

// planned returns the files as a review says that applying would leave them.
func (s *scenario) planned(r *review.Review) tree {
	result := maps.Clone(s.real)
	for _, c := range r.Changes {
		if c.Scope == plan.Project {
			result[r.Name(c.Path)] = s.nodeOf(c.New)
		}
	}
	return result
}

func (s *scenario) checkReview(name string) {
	status, err := s.workspace(name).Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	pending := s.spaces[name].pending()
	parted := s.noteParting(name, conflictsIn(status.Review))
	_, movesHead := pending[positionFact]
	contended := slices.Concat(s.spaces[name].contended, restaged(pending, s.real))
	maps.DeleteFunc(pending, func(path string, _ change) bool { return isFact(path) })
	m := merge{
		workspace: name,
		theirs:    pending,
		mine:      s.real,
		result:    s.planned(status.Review),
		conflicts: conflictsIn(status.Review),
		parted:    parted,
		movesHead: movesHead,
		contended: contended,
		review:    status.Review,
	}
	what := "the review of " + name
	for _, c := range status.Conflicts() {
		what += fmt.Sprintf("\n\t(%s: %s)", status.Name(c.Path), c.Conflict)
	}
	s.checkMerge(m, what)
}

// restaged returns the files that the user has deleted, and that a task has put back in the index.
func restaged(pending delta, real tree) (files []string) {
	for fact, c := range pending {
		path, isStaged := strings.CutPrefix(fact, indexFacts)
		if isStaged && c.to != (node{}) && real[path] == (node{}) {
			files = append(files, path)
		}
	}
	return files
}

// checkSynced wants a file that sync rewrote to have both sides' changes. Between markers, removed lines may stay.
func (s *scenario) checkSynced(path string, c change, mine, merged node) {
	if c == (change{}) { // the task only touched it, while the user changed it
		c.from = node{kind: mine.kind, mode: mine.mode}
		c.to = c.from
	}
	for _, side := range []node{mine, c.to} {
		base := c.from
		if merged.hasMarkers() && side.kind == "f" {
			base.content = strings.Join(
				slices.DeleteFunc(base.lines(), func(line string) bool { return !slices.Contains(side.lines(), line) }),
				"\n",
			)
		}
		if side.kind == "f" && !keeps(base, side, merged) {
			s.fail(
				"the sync made %s %q, from the base %q, the workspace's %q and the user's %q",
				path,
				merged,
				c.from,
				c.to,
				mine,
			)
		}
	}
}

// asGitSees keeps what a patch can hold.
func asGitSees(t tree) tree {
	seen := tree{}
	for path, n := range t {
		if n.kind == "f" || n.kind == "l" {
			n.mode = fmt.Sprint(n.mode[0] == '7')
			seen[path] = n
		}
	}
	return seen
}

// checkPatch wants git apply of the patch, on a copy of the files from before, to give the present ones.
func (s *scenario) checkPatch(before tree, patch []byte) {
	dir := s.home + "/patched"
	defer os.RemoveAll(dir)
	s.must(os.Mkdir(dir, 0o755))
	for path, n := range asGitSees(before) {
		s.must(os.MkdirAll(filepath.Dir(dir+"/"+path), 0o755))
		switch {
		case n.kind == "l":
			s.must(os.Symlink(n.content, dir+"/"+path))
		case n.mode == "true":
			s.must(os.WriteFile(dir+"/"+path, []byte(n.content), 0o755))
		default:
			s.must(os.WriteFile(dir+"/"+path, []byte(n.content), 0o644))
		}
	}
	s.must(os.WriteFile(s.home+"/patch", patch, 0o644))
	out, err := s.shell(dir, "test ! -s ../patch || git apply ../patch")
	if err != nil {
		s.fail("git apply: %s\n%s", out, patch)
	}
	if differences := compare(asGitSees(s.list(dir)), asGitSees(s.real)); len(differences) > 0 {
		s.fail("the patch and the apply differ:%v\n%s", differences, patch)
	}
}

func (s *scenario) checkRepository() {
	for path, n := range s.real {
		hasMarkers := strings.Contains(n.content, "<<<<<<< mine") || strings.Contains(n.content, ">>>>>>> workspace")
		if hasMarkers && !s.gitHasMarkers() {
			s.fail("%s has conflict markers", path)
		}
	}
	if s.sound {
		s.must(s.fsck())
	}
}

// gitHasMarkers reports whether a task has ever handed markers to git, from where the user can check them out.
func (s *scenario) gitHasMarkers() bool {
	if !s.markersCommitted && !s.vocabulary.isPlain() {
		_, err := s.shell(s.dir, "git cat-file --batch-all-objects --batch | grep -aq '^<<<<<<< mine'")
		s.markersCommitted = err == nil
	}
	return s.markersCommitted
}

func (s *scenario) fsck() error {
	if s.vocabulary.isPlain() {
		return nil
	}
	out, err := s.shell(s.dir, "git fsck --no-dangling && git stash list >/dev/null")
	if err != nil {
		return fmt.Errorf("git fsck: %s", out)
	}
	return nil
}

// unborn reports whether HEAD is on a branch that does not exist.
func (t tree) unborn() bool {
	branch, symbolic := strings.CutPrefix(t[headFact].content, "ref: ")
	return symbolic && t[gitFacts+branch] == node{}
}

// commit returns the commit that HEAD is at.
func (t tree) commit() node {
	if branch, symbolic := strings.CutPrefix(t[headFact].content, "ref: "); symbolic {
		return t[gitFacts+branch]
	}
	return t[headFact]
}

// checkGitMerge checks what is not a matter of one path.
func (s *scenario) checkGitMerge(m merge, outcome *workspace.Outcome) {
	if s.vocabulary.isPlain() {
		return
	}
	if m.result.unborn() && !m.mine.unborn() {
		s.fail("HEAD is left on a branch that does not exist: %s", m.result[headFact].content)
	}
	s.checkStashOrder(m)
	for _, path := range paths(m.mine) {
		mine, c := m.mine[path], m.theirs[path]
		isCommit := strings.HasPrefix(path, gitFacts+"refs/") ||
			path == headFact && !strings.HasPrefix(mine.content, "ref:")
		if isCommit && mine != m.result[path] && mine != c.from && !c.loose &&
			!s.containsBoth(m.result[path], mine, c.to) &&
			len(c.to.content+c.from.content) > 0 {
			s.checkOverridden(strings.TrimPrefix(path, gitFacts), mine.content, outcome, m.parted)
		}
	}
	if len(outcome.Indexes()) > 0 {
		out, err := s.shell(s.dir,
			`test "$(git diff-files --name-only)" = "$(GIT_OPTIONAL_LOCKS=0 git diff --name-only)"`)
		if err != nil {
			s.fail("the index takes clean files for edited: %s", out)
		}
	}
}

// checkOverridden wants a commit that the user had on a ref to be named, and kept by a log.
func (s *scenario) checkOverridden(ref, commit string, outcome *workspace.Outcome, parted bool) {
	if out, _ := s.shell(s.dir, "git rev-list --all"); parted && strings.Contains(out, commit) {
		return // the task may have found it there, and another ref has it
	}
	if !slices.ContainsFunc(outcome.Dropped(), func(d review.Dropped) bool { return d.Ref == ref && d.Was == commit }) {
		s.fail("%s was moved from the user's %s without a word", ref, commit)
	}
	if out, _ := s.shell(s.dir, "git rev-list --reflog"); !strings.Contains(out, commit) {
		s.fail("no log leads to %s, which the user had on %s", commit, ref)
	}
}

// checkStashOrder wants the user's stashes to stay in order.
func (s *scenario) checkStashOrder(m merge) {
	mine, result := m.mine[stashOrder].lines(), m.result[stashOrder].lines()
	stayed := slices.DeleteFunc(slices.Clone(mine), func(stash string) bool { return !slices.Contains(result, stash) })
	found := slices.DeleteFunc(slices.Clone(result), func(stash string) bool { return !slices.Contains(mine, stash) })
	if !slices.Equal(stayed, found) {
		s.fail("the stashes were %q, and are %q", mine, result)
	}
}

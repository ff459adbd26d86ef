package review

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

const (
	shownCommits = 20 // how many commits a list shows; a full review shows all of the task's own
	mostCommits  = 1000
	noLimit      = -1
	withFiles    = true
	withoutFiles = false
)

// holdsWork reports whether a ref moves to a commit that may be the task's own. A remote-tracking ref holds other
// people's commits.
func (r *Review) holdsWork(ref gitmerge.RefChange) bool {
	return !isRemote(ref) && gitstate.IsObjectName(ref.New) && r.LayerDirs != nil
}

func isRemote(ref gitmerge.RefChange) bool { return strings.HasPrefix(ref.Name, "refs/remotes/") }

// objectsOf returns the objects that a git directory would have after the apply.
func (r *Review) objectsOf(dir string) gitrepo.Borrowed {
	if dir == r.Repo.Dir {
		dir = r.Repo.Common
	}
	if worktrees := fsx.Parent(dir); fsx.Base(worktrees) == "worktrees" {
		dir = fsx.Parent(worktrees)
	}
	objects := gitrepo.Borrowed{Repo: r.Repo, Dir: dir, Layers: r.LayerDirs(dir), Loose: map[string][]byte{}}
	for _, c := range r.Changes {
		source := c.New.Source
		switch rel := strings.TrimPrefix(c.Path, dir+"/"); {
		case !r.GitState.IsAdded(c.Path) || rel == c.Path || !c.New.Mode.IsRegular():
		case source.Data != nil:
			objects.Loose[rel] = source.Data
		case c.New.Unsealed: // a running task has it, and no layer yet
			if at := strings.TrimSuffix(source.File(), "/"+rel); !slices.Contains(objects.Layers, at) {
				objects.Layers = append(objects.Layers, at)
			}
		}
	}
	return objects
}

// topOf returns the working tree of a git directory.
func (r *Review) topOf(dir string) string {
	if dir == r.Repo.Common || dir == r.Repo.Dir {
		return r.Repo.Top
	}
	if pointer := r.Find(dir + "/gitdir"); pointer != nil { // a worktree that the task has made
		path, _ := pointer.New.Read()
		return strings.TrimSuffix(strings.TrimSpace(string(path)), "/.git")
	}
	return cmp.Or(r.Repo.Owning(dir).Top, strings.TrimSuffix(dir, "/.git"))
}

// gain is the commits that a ref gains.
type gain struct {
	own     []gitrepo.Logged // the commits that are neither fetched nor real yet, newest first, with their files
	fetched []gitrepo.Logged // the latest of the other commits
	err     error
}

// fetchedBy returns the commits that a fetch has put a remote-tracking ref at. Where the task has pushed, the ref is
// at commits of the task's own.
func (r *Review) fetchedBy(ref gitmerge.RefChange) (commits []string) {
	const pushed = "\tupdate by push"
	var log []byte
	if part := overlay.Find(r.GitState.Parts, ref.Dir+"/logs/"+ref.Name); part != nil {
		log, _ = part.After.Read() // an unreadable log shows no push
	} else if c := r.Find(ref.Dir + "/logs/" + ref.Name); c != nil {
		log, _ = c.New.Read()
	}
	commits = []string{ref.New}
	if bytes.Contains(log, []byte(pushed)) {
		commits = []string{ref.Old}
		for line := range strings.Lines(string(log)) {
			// A line has the old value, the new one, who and when, and after a tab what was done.
			isFetch := strings.Contains(line, "\tfetch") || strings.Contains(line, "\tpull")
			if fields := strings.Fields(line); isFetch && len(fields) > 1 {
				commits = append(commits, fields[1])
			}
		}
	}
	return slices.DeleteFunc(commits, func(value string) bool { return !gitstate.IsObjectName(value) })
}

// gainOf returns the commits that a ref gains. It asks git only once for each ref.
func (r *Review) gainOf(ctx context.Context, ref gitmerge.RefChange) gain {
	g, isKnown := r.gains[ref]
	if isKnown || !r.holdsWork(ref) {
		return g
	}
	objects := r.objectsOf(ref.Dir)
	span := gitrepo.Span{From: ref.Old, To: ref.New, ExceptReal: true}
	for _, other := range r.GitState.Refs {
		if isRemote(other) && r.topOf(other.Dir) == r.topOf(ref.Dir) {
			span.Except = append(span.Except, r.fetchedBy(other)...)
		}
	}
	g.own, g.err = objects.Commits(ctx, span, noLimit, withFiles)
	mayHaveOthers := len(span.Except) > 0 || gitstate.IsObjectName(ref.Old)
	if g.err == nil && mayHaveOthers && !strings.HasPrefix(ref.Name, "refs/tags/") {
		span = gitrepo.Span{From: ref.Old, To: ref.New}
		g.fetched, g.err = objects.Commits(ctx, span, len(g.own)+shownCommits+1, withFiles)
		g.fetched = slices.DeleteFunc(g.fetched, func(c gitrepo.Logged) bool {
			return slices.ContainsFunc(g.own, func(own gitrepo.Logged) bool { return own.Name == c.Name })
		})
	}
	if r.gains == nil {
		r.gains = map[gitmerge.RefChange]gain{}
	}
	r.gains[ref] = g
	return g
}

// commitLines lists the commits that a ref gains and loses. With files, it names each commit's files, and lists all of
// the task's own commits.
func (r *Review) commitLines(ctx context.Context, ref gitmerge.RefChange, files bool) (lines []string) {
	list := func(mark string, commits []gitrepo.Logged, most int, err error) {
		if err != nil {
			lines = append(lines, "    its commits can't be read: "+text.Line(err.Error()))
		}
		for _, commit := range commits[:min(len(commits), most)] {
			lines = append(lines, "    "+mark+commit.Short+" "+text.Line(commit.Subject))
			for i := 0; files && i < len(commit.Files); i++ {
				lines = append(lines, "        "+commit.Files[i].Status+" "+text.Path(commit.Files[i].Name))
			}
		}
		if len(commits) > most {
			lines = append(lines, "    "+mark+"and more")
		}
	}
	g := r.gainOf(ctx, ref)
	most := shownCommits
	if files {
		most = len(g.own)
	}
	list("+ ", g.own, most, g.err)
	list("+ ", g.fetched, shownCommits, nil)
	if r.holdsWork(ref) && gitstate.IsObjectName(ref.Old) && ref.Name != "refs/stash" {
		left := gitrepo.Span{From: ref.New, To: ref.Old} // what a reset or rebase leaves behind
		commits, err := r.objectsOf(ref.Dir).Commits(ctx, left, shownCommits+1, withoutFiles)
		list("- ", commits, shownCommits, err)
	}
	return lines
}

// Commit is a commit that applying would add to a ref, other than a remote-tracking ref.
type Commit struct {
	Name, Subject, Body string
	Ref                 string // the first ref that gains the commit

	logged gitrepo.Logged
	on     gitmerge.RefChange
}

// Commits returns the commits that applying would add, oldest first. If a ref gains over 1,000 commits, it returns the
// latest 1,000 together with an error.
func (r *Review) Commits(ctx context.Context) (all []Commit, problem error) {
	seen := map[string]bool{}
	for _, ref := range r.GitState.Refs {
		if !r.holdsWork(ref) {
			continue
		}
		span := gitrepo.Span{From: ref.Old, To: ref.New}
		commits, err := r.objectsOf(ref.Dir).Commits(ctx, span, mostCommits+1, withFiles)
		if len(commits) > mostCommits {
			commits = commits[:mostCommits]
			err = fmt.Errorf("only the latest %d are shown", mostCommits)
		}
		if err != nil {
			problem = fmt.Errorf("the commits of %s: %w", text.Path(ref.Name), err)
		}
		for _, c := range slices.Backward(commits) {
			if !seen[c.Name] {
				seen[c.Name] = true
				all = append(all, Commit{c.Name, c.Subject, c.Body, ref.Name, c, ref})
			}
		}
	}
	return all, problem
}

// OfCommit returns the review of what a commit changes, against its first parent. c must come from r.Commits.
func (r *Review) OfCommit(ctx context.Context, c Commit) (*Review, error) {
	top := r.topOf(c.on.Dir)
	entries, err := r.objectsOf(c.on.Dir).Read(ctx, c.logged.Files, top)
	if err != nil {
		return nil, err
	}
	overlay.Sort(entries)
	own := Of(&plan.Plan{Root: r.Root, Repo: r.Repo, GitState: &gitmerge.Resolution{}})
	if fsx.Beneath(r.Root, top) {
		own.Root = top // it can change files beside the project
	}
	for _, e := range entries {
		own.Changes = append(own.Changes, &Change{Path: e.Path, Old: e.Before, New: e.After})
	}
	own.ClassifyTracked()
	if r.redacted != nil {
		own.Redact(r.redacted)
	}
	return own, nil
}

func (r *Review) writeCommits(ctx context.Context, buffered *bufio.Writer, style Style) error {
	out := &printer{buffered, style}
	commits, err := r.Commits(ctx)
	if err != nil {
		out.lines(red, text.Line(err.Error()))
	}
	for _, c := range commits {
		message := strings.TrimSpace(c.Subject + "\n\n" + c.Body)
		if style.Mask {
			message = secrets.Mask(message)
		}
		out.lines(yellow, "", "commit "+c.Name+" on "+text.Path(c.Ref), "")
		for line := range strings.SplitSeq(message, "\n") {
			out.lines(plain, "    "+text.Line(line))
		}
		out.lines(plain, "")
		own, err := r.OfCommit(ctx, c)
		if err != nil {
			out.lines(red, "its files can't be read: "+text.Line(err.Error()))
			continue
		}
		if err := own.writeFiles(buffered, own.Listed(), style); err != nil {
			return err
		}
	}
	return nil
}

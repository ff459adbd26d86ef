//go:build unix

package review

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/secrets"
	"github.com/ws/ws/text"
)

const (
	shownCommits = 20
	shownFiles   = 20 // of each
	mostCommits  = 1000

	withFiles    = true
	withoutFiles = false
)

// holdsWork reports whether a ref moves to a commit that may be the task's own. A fetch brings others'.
func (r *Review) holdsWork(ref gitmerge.RefChange) bool {
	return !isRemote(ref) && gitview.IsObjectName(ref.New) && r.layers != nil
}

func isRemote(ref gitmerge.RefChange) bool { return strings.HasPrefix(ref.Name, "refs/remotes/") }

func (r *Review) objectsOf(ref gitmerge.RefChange) gitrepo.Borrowed {
	dir := ref.Dir
	if dir == r.repo.Dir {
		dir = r.repo.Common
	}
	return gitrepo.Borrowed{Repo: r.repo, Dir: dir, Layers: r.layers(dir)}
}

// commitLines lists the commits that a ref gains and loses.
func (r *Review) commitLines(ctx context.Context, ref gitmerge.RefChange, files bool) (lines []string) {
	mayBeFetched := strings.HasPrefix(ref.Name, "refs/tags/") && slices.ContainsFunc(r.git.Refs, isRemote)
	if !r.holdsWork(ref) || mayBeFetched {
		return nil
	}
	list := func(mark, from, to string, files bool) {
		commits, err := r.objectsOf(ref).Commits(ctx, from, to, shownCommits+1, files)
		if err != nil {
			lines = append(lines, "    its commits can't be read: "+text.Line(err.Error()))
		}
		for _, commit := range commits[:min(len(commits), shownCommits)] {
			lines = append(lines, "    "+mark+commit.Short+" "+text.Line(commit.Subject))
			lines = append(lines, fileLines(commit.Files())...)
		}
		if len(commits) > shownCommits {
			lines = append(lines, "    "+mark+"and more")
		}
	}
	list("+ ", ref.Old, ref.New, files)
	if gitview.IsObjectName(ref.Old) && ref.Name != "refs/stash" {
		list("- ", ref.New, ref.Old, withoutFiles) // what a reset or rebase leaves behind
	}
	return lines
}

func fileLines(files [][2]string) (lines []string) {
	const indent = "        "
	for _, file := range files[:min(len(files), shownFiles)] {
		lines = append(lines, indent+file[0]+" "+text.Path(file[1]))
	}
	if more := len(files) - shownFiles; more > 0 {
		lines = append(lines, fmt.Sprintf("%sand %d more; ws review --commits shows all", indent, more))
	}
	return lines
}

// Commit is one that applying would add to any ref but a remote-tracking one.
type Commit struct {
	Name, Subject, Body string
	Ref                 string

	logged gitrepo.Logged
	on     gitmerge.RefChange
}

// Commits returns those, oldest first. If a ref gains over 1,000, it returns the latest with an error.
func (r *Review) Commits(ctx context.Context) (all []Commit, problem error) {
	seen := map[string]bool{}
	for _, ref := range r.git.Refs {
		if !r.holdsWork(ref) {
			continue
		}
		commits, err := r.objectsOf(ref).Commits(ctx, ref.Old, ref.New, mostCommits+1, withFiles)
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

// OfCommit returns what one of Commits changes, against its first parent.
func (r *Review) OfCommit(ctx context.Context, c Commit) (*Review, error) {
	top := cmp.Or(r.repo.Owning(c.on.Dir).Top, strings.TrimSuffix(c.on.Dir, "/.git"))
	if c.on.Dir == r.repo.Common {
		top = r.repo.Top
	}
	entries, err := r.objectsOf(c.on).Changes(ctx, c.logged, top)
	if err != nil {
		return nil, err
	}
	own := &Review{Root: r.Root, repo: r.repo, git: &gitmerge.Resolution{}}
	if fsx.Beneath(r.Root, top) {
		own.Root = top // it can change files beside the project
	}
	for _, e := range entries {
		own.Changes = append(own.Changes, &Change{Path: e.Path, Old: e.Before, New: e.After})
	}
	own.ClassifyTracked()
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

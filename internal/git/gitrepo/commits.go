package gitrepo

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Borrowed reads the objects of a repository together with a workspace's. Git runs in an empty repository, with no
// configuration, so nothing that a task wrote can make git run a program.
type Borrowed struct {
	Repo   Repo
	Dir    string   // the real git directory, which need not exist
	Layers []string // the same directory in each of the workspace's layers
	// Loose has the files of the objects that exist only in a merge's result, by their paths within Dir.
	Loose map[string][]byte
}

// Logged is one commit of a log.
type Logged struct {
	Name, Short, Subject, Body string
	Files                      []RawChange // against its first parent
}

// objectDirs returns the directories that hold the workspace's objects and the real ones.
func (b Borrowed) objectDirs() (dirs []string) {
	common, _ := gitdir.CommonOf(b.Dir)
	for _, at := range append(slices.Clip(b.Layers), common) {
		if fsx.Probe(at + "/objects").IsDir() {
			dirs = append(dirs, at+"/objects")
		}
	}
	return dirs
}

// use calls do with a git that has the objects. like is any object's name, whose length tells which hash is in use.
func (b Borrowed) use(ctx context.Context, like string, do func(context.Context, gitcmd.Git) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // an object may be a FIFO
	defer cancel()
	git, remove, err := b.open(like)
	if err != nil {
		return err
	}
	defer remove()
	return do(ctx, git)
}

// open returns a git that has the objects, and the function that removes its empty repository.
func (b Borrowed) open(like string) (_ gitcmd.Git, remove func(), _ error) {
	scratch, err := gitcmd.NewScratch(len(like) / 2)
	if err != nil {
		return gitcmd.Git{}, nil, err
	}
	remove = func() { _ = os.RemoveAll(scratch) }
	if err := b.fill(scratch); err != nil {
		remove()
		return gitcmd.Git{}, nil, err
	}
	unconfigured := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0"}
	env := append(unconfigured, "GIT_DIR="+scratch, "LC_ALL=C", gitcmd.Borrowing(b.objectDirs()...))
	return b.Repo.GitIn(scratch, env...), remove, nil
}

// fill gives an empty repository the ends of history, and the objects in Loose.
func (b Borrowed) fill(scratch string) error {
	common, _ := gitdir.CommonOf(b.Dir)
	var shallow []byte
	for _, at := range append(slices.Clip(b.Layers), common) {
		if data, err := fsx.ReadFile(fsx.Disk, at+"/shallow"); err == nil && shallow == nil {
			shallow = data
		}
	}
	if err := os.WriteFile(scratch+"/shallow", shallow, 0o600); err != nil {
		return err
	}
	for rel, data := range b.Loose {
		at := scratch + "/" + rel
		if err := cmp.Or(os.MkdirAll(fsx.Parent(at), 0o700), os.WriteFile(at, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// shortcut returns the Shortcut for the objects; nil if there is none.
func (b Borrowed) shortcut(ctx context.Context) *Shortcut {
	inLayers := func(rel string) string {
		for _, layer := range b.Layers {
			if fsx.Probe(layer + rel).Exists() {
				return layer + rel
			}
		}
		return ""
	}
	s := ShortcutFor(ctx, b.Dir, func(object string) string { return inLayers(LoosePath("/objects", object)) })
	if s == nil || inLayers("/shallow") != "" || inLayers("/"+gitdir.Alternates) != "" {
		return nil
	}
	return s
}

// Span is the commits that To has, and that neither From nor any of Except has. If From is empty, the commits that any
// real ref has are left out instead.
type Span struct {
	From, To string
	Except   []string
	// ExceptReal leaves out what any real ref has, even if there is a From.
	ExceptReal bool
}

// Commits lists the commits of a span, newest first. A negative limit means no limit.
func (b Borrowed) Commits(ctx context.Context, span Span, limit int, withFiles bool) (commits []Logged, _ error) {
	if commits, ok := b.shortcut(ctx).commits(span, limit, withFiles); ok {
		return commits, nil
	}
	err := b.use(ctx, span.To, func(ctx context.Context, git gitcmd.Git) error {
		out, err := git.Run(ctx, b.revisions(ctx, git, span), logArgs(limit, withFiles)...)
		commits = parseLog(strings.Split(out, "\x00"))
		return err
	})
	return commits, err
}

// logArgs returns the arguments with which git prints what parseLog reads.
func logArgs(limit int, withFiles bool) []string {
	args := []string{"log", "--format=%H%x00%s%x00%b", "-z", "--topo-order", "-n", strconv.Itoa(limit)}
	if withFiles {
		args = slices.Concat(args, rawFormat, []string{"--root", "--diff-merges=first-parent"})
	}
	return append(args, "--stdin")
}

// revisions returns a span as the input of git log --stdin.
func (b Borrowed) revisions(ctx context.Context, git gitcmd.Git, span Span) []byte {
	known := ""
	if span.ExceptReal || !gitstate.IsObjectName(span.From) {
		// If there is no real repository yet, all commits are new.
		real := b.Repo.GitIn(git.Dir(), "GIT_DIR="+b.Dir)
		known, _ = Shared(ctx, "refs "+b.Dir, func() (string, error) {
			return real.Run(ctx, nil, "for-each-ref", "--format=^%(objectname)")
		})
	}
	for _, commit := range append(slices.Clip(span.Except), span.From) {
		if gitstate.IsObjectName(commit) {
			known += "^" + commit + "\n"
		}
	}
	return []byte(span.To + "\n" + known)
}

const shortName = 7

func parseLog(items []string) (commits []Logged) {
	const perCommit = 3
	for len(items) >= perCommit {
		commit := Logged{Name: items[0], Short: items[0][:shortName], Subject: items[1], Body: items[2]}
		for items = items[perCommit:]; len(items) >= 2; items = items[2:] {
			change, isChange := parseRaw(items[0], items[1])
			if !isChange {
				break
			}
			commit.Files = append(commit.Files, change)
		}
		commits = append(commits, commit)
	}
	return commits
}

// Between returns the files in which two commits differ. If from is empty, to is compared with the latest of its
// ancestors that a real ref has, or else with the empty tree.
func (b Borrowed) Between(ctx context.Context, from, to string) (changes []RawChange, _ error) {
	err := b.use(ctx, to, func(ctx context.Context, git gitcmd.Git) (err error) {
		if !gitstate.IsObjectName(from) {
			if from, err = b.latestReal(ctx, git, to); err != nil {
				return err
			}
		}
		changes, err = RawDiff(ctx, git, "diff-tree", "-r", from, to)
		return err
	})
	return changes, err
}

func (b Borrowed) latestReal(ctx context.Context, git gitcmd.Git, to string) (string, error) {
	out, err := git.Run(ctx, b.revisions(ctx, git, Span{To: to}), "rev-list", "--boundary", "--stdin")
	if _, boundary, found := strings.Cut(out, "-"); found || err != nil {
		first, _, _ := strings.Cut(boundary, "\n")
		return first, err
	}
	return EmptyTreeLike(to), nil
}

// Read returns an entry with the content of each change, in order. top is the working tree. A submodule is shown as a
// file that names its commit.
func (b Borrowed) Read(ctx context.Context, changes []RawChange, top string) (entries []overlay.Entry, _ error) {
	if len(changes) == 0 {
		return nil, nil
	}
	like := cmp.Or(changes[0].New.Object, changes[0].Old.Object)
	err := b.use(ctx, like, func(ctx context.Context, git gitcmd.Git) (err error) {
		entries, err = ReadChanges(ctx, git, top, changes, "", b.objectDirs()...)
		return err
	})
	if err != nil {
		return nil, err
	}
	describe := func(v *overlay.Version, side BlobName) {
		if side.Mode == index.SubmoduleMode {
			*v = overlay.WithData(0o644, []byte("Subproject commit "+side.Object+"\n"))
		}
	}
	for i, change := range changes {
		describe(&entries[i].Before, change.Old)
		describe(&entries[i].After, change.New)
	}
	return entries, nil
}

// EmptyTree returns the name of the tree with no files.
func (r Repo) EmptyTree(ctx context.Context) (string, error) {
	return r.Git().Line(ctx, "hash-object", "-t", "tree", "--stdin")
}

// MergeBase returns the latest common ancestor of HEAD and another commit. After criss-cross merges there are several.
// MergeBase then returns the tree that merging the latest two gives, or, if those conflict, the latest.
func (r Repo) MergeBase(ctx context.Context, other string) (string, error) {
	git := r.FetchingGit()
	out, err := git.Line(ctx, "merge-base", "--all", "--end-of-options", other, "HEAD")
	if err != nil {
		return "", err
	}
	bases := strings.Fields(out)
	if len(bases) > 1 {
		if tree, err := git.Line(ctx, "merge-tree", "--write-tree", bases[0], bases[1]); err == nil {
			return tree, nil
		}
	}
	return bases[0], nil
}

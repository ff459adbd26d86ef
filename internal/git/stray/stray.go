// Package stray finds the copies that git's objects hold of files which a task must not see.
//
// A strict profile hides an untracked .env. But git stash -u stores that file as a blob, and so does a git add that is
// taken back. The blob stays long after the stash is popped, and git fsck lists it. A blob is stray if it has the
// content of a hidden file, or of a secret among a stash's untracked files, and no commit or index has it too.
//
// # Invariants
//
//   - The package only reads the repository. The caller, gitdir.Censor, leaves files and stashes out of a task's view.
//   - A blob that a commit or an index has is never stray, since git needs that blob.
//   - A pack of the real repository is never left out, since it holds other objects too. Exposed reports a stray blob
//     in such a pack, so that the caller can refuse to start the task.
//
// # Example
//
// The user runs git stash -u beside an untracked .env. Find returns that stash, and the loose object with the content
// of .env, so a task sees neither. The user then runs git gc, which packs the object. From then on Exposed returns
// ".env", until the stash is dropped and the object is pruned.
package stray

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Search says what to look for.
type Search struct {
	Env  []string // the user's environment, in which git runs
	Memo string   // the file that keeps the results, for the next search and for Exposed
	// Hidden returns the paths of the real files that are hidden.
	Hidden func() []string
	// IsSecret reports whether an untracked file of a stash is to be hidden. read returns the file's content.
	IsSecret func(name string, read func() string) bool
	// Mirror returns the place at which snapshots have a file of a git directory; "" if they have none. A snapshot
	// keeps an object for a while after git gc has removed it.
	Mirror func(path string) string
}

// largest is the size of the largest file whose content is looked at.
const largest = 1 << 20

// result is what a search has learnt about one repository.
type result struct {
	// Stashes has, for each stash, the names of the secrets in it by their blobs.
	Stashes map[string]map[string]string
	Stray   map[string]string // the file's name, by blob
	Shared  []string          // the blobs of secrets that a commit has too
	Head    string            // a commit whose history has none of Stray
}

func (s Search) recall() map[string]result {
	results := map[string]result{}
	data, _ := fsx.ReadFile(fsx.Disk, s.Memo)
	_ = json.Unmarshal(data, &results) // what is not remembered is searched again
	return results
}

func (s Search) remember(results map[string]result) error {
	data, _ := json.Marshal(results)
	fresh := s.Memo + "." + overlay.NewID()
	if err := fsx.MkdirAll(fsx.Disk, fsx.Parent(s.Memo)); err != nil {
		return err
	}
	if err := fsx.WriteFile(fsx.Disk, fresh, data, false); err != nil {
		return err
	}
	return fsx.Disk.Rename(fresh, s.Memo, 0)
}

// Find searches the repository whose git directory is dir. head is its present commit, and stashes are the commits of
// its stashes. Find returns the stashes that hold a stray blob, and the files of the git directory that do, other than
// those that Exposed reports.
func (s Search) Find(ctx context.Context, dir, head string, stashes []string) (tainted, files []string, err error) {
	results := s.recall()
	last := results[dir]
	git := gitcmd.In(dir, s.Env, "GIT_DIR="+dir, "GIT_WORK_TREE="+dir)
	now := result{Stashes: map[string]map[string]string{}, Stray: s.hiddenBlobs(head), Head: head}
	maps.Copy(now.Stray, last.Stray)
	for _, stash := range stashes {
		secrets, isKnown := last.Stashes[stash]
		if !isKnown {
			if secrets, err = s.secretsIn(ctx, git, stash); err != nil {
				return nil, nil, err
			}
		}
		now.Stashes[stash] = secrets
		maps.Copy(now.Stray, secrets)
	}
	maps.DeleteFunc(now.Stray, func(blob, _ string) bool {
		return slices.Contains(last.Shared, blob) || len(s.holders(dir, blob)) == 0
	})
	if err := now.dropShared(ctx, git, last); err != nil {
		return nil, nil, err
	}
	for blob := range now.Stray {
		files = append(files, s.coverable(dir, blob)...)
		for stash, secrets := range now.Stashes {
			if secrets[blob] != "" {
				tainted = append(tainted, stash)
			}
		}
	}
	if len(now.Stashes)+len(now.Stray)+len(now.Shared)+len(last.Stray) == 0 {
		return nil, nil, nil
	}
	results[dir] = now
	return tainted, files, s.remember(results)
}

// hiddenBlobs returns the names of the hidden files, by the blobs that they would be in the repository of a commit.
func (s Search) hiddenBlobs(commit string) map[string]string {
	names := map[string]string{}
	naming := gitrepo.NamingFor(commit[:len(commit)/2])
	for _, path := range s.Hidden() {
		if st := fsx.Probe(path); st.IsRegular() && st.Size > 0 && st.Size <= largest {
			data, _ := fsx.ReadFile(fsx.Disk, path) // git could not have read the file either
			blob, _ := naming.Blob(overlay.WithData(0o644, data))
			names[blob] = fsx.Base(path)
		}
	}
	return names
}

// secretsIn returns the names of the secrets among a stash's untracked files, by their blobs. Those files are the tree
// of the stash's third parent.
func (s Search) secretsIn(ctx context.Context, git gitcmd.Git, stash string) (map[string]string, error) {
	untracked, err := git.Line(ctx, "rev-parse", "--quiet", "--verify", stash+"^3")
	if gitcmd.ExitedWith(err, 1) {
		return nil, nil
	}
	rows, err := git.List(ctx, "ls-tree", "-r", "-l", "-z", "--full-tree", untracked)
	reader := newBlobReader(ctx, git)
	defer reader.Close()
	secrets := map[string]string{}
	for _, row := range rows {
		about, name, _ := strings.Cut(row, "\t")
		var mode, kind, blob string
		var size int
		_, _ = fmt.Sscan(about, &mode, &kind, &blob, &size) // a nested repository has no size
		if size > 0 && s.IsSecret(name, func() string { return reader.read(blob, size) }) {
			secrets[blob] = name
		}
	}
	if reader.err != nil {
		return nil, reader.err
	}
	return secrets, err
}

// dropShared takes out of r.Stray the blobs that an index or a commit has. Git needs those, and they are no secret from
// whoever has the repository. last is the previous search's result.
func (r *result) dropShared(ctx context.Context, git gitcmd.Git, last result) error {
	r.Shared = last.Shared
	if len(r.Stray) == 0 {
		return nil
	}
	staged, err := git.Run(ctx, nil, "rev-list", "--objects", "--indexed-objects", "--missing=allow-any")
	maps.DeleteFunc(r.Stray, func(blob, _ string) bool { return strings.Contains(staged, blob) })
	if err != nil || len(r.Stray) == 0 {
		return err
	}
	args := strings.Fields(`log --all --reflog --root -m --raw --no-abbrev --no-renames --no-show-signature
		--ignore-missing --format=%x00%P:%s`)
	isSearchedBefore := last.Head != ""
	for blob := range r.Stray {
		args = append(args, "--find-object="+blob)
		isSearchedBefore = isSearchedBefore && last.Stray[blob] != ""
	}
	if isSearchedBefore {
		args = append(args, "^"+last.Head)
	}
	log, err := git.Run(ctx, nil, args...)
	for commit := range strings.SplitSeq(log, "\x00") {
		for blob := range r.Stray {
			if !strings.HasPrefix(commit, ":untracked files on ") && adds(commit, blob) {
				r.Shared = append(r.Shared, blob)
				delete(r.Stray, blob)
			}
		}
	}
	return err
}

// adds reports whether a commit, as git log --raw prints it, gives some file the content of a blob.
func adds(commit, blob string) bool {
	return slices.ContainsFunc([]string{" A\t", " M\t", " T\t"}, func(status string) bool {
		return strings.Contains(commit, blob+status)
	})
}

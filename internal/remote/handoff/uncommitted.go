package handoff

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// A task edits the user's files as they are, so both its base and its new version can have lines that the user has not
// committed. Those lines are no part of the task's work, and must stay on this machine. So the task's edit is moved
// onto the committed file.

// separator takes the user's uncommitted lines out of the states of one workspace.
type separator struct {
	repo  gitrepo.Repo
	blobs map[string]map[string]string // the blobs of HEAD, by the top of each repository and the path in it
	bases map[baseKey]*overlay.Version // the version that replaces each base; nil if the base is committed
	mixed []string                     // the files from which the user's lines could not be taken out
}

type baseKey struct {
	path string
	hash fsx.Hash
}

func newSeparator(ctx context.Context, repo gitrepo.Repo) (*separator, error) {
	s := &separator{repo: repo, blobs: map[string]map[string]string{}, bases: map[baseKey]*overlay.Version{}}
	if repo.Top == "" || repo.HEAD().Commit == "" {
		return nil, nil // nothing is committed, so nothing tells the user's lines from the project's
	}
	return s, s.listBlobs(ctx, repo)
}

func (s *separator) listBlobs(ctx context.Context, repo gitrepo.Repo) error {
	rows, err := repo.Git().List(ctx, "ls-tree", "-r", "-z", "--full-tree", "HEAD")
	blobs := map[string]string{}
	for _, row := range rows {
		about, name, _ := strings.Cut(row, "\t")
		blobs[name] = about[strings.LastIndexByte(about, ' ')+1:]
	}
	s.blobs[repo.Top] = blobs
	return err
}

// repoOf returns the repository whose commits have a file: the project's, or a submodule's.
func (s *separator) repoOf(ctx context.Context, path string) gitrepo.Repo {
	repo := s.repo
	for end := len(repo.Top) + 1; end < len(path); end++ {
		if path[end] != '/' || s.blobs[repo.Top][path[len(repo.Top)+1:end]] == "" {
			continue // of the directories, only a submodule is listed
		}
		if submodule := repo.At(path[:end]); submodule.Top != "" {
			repo = submodule
		}
		if s.blobs[repo.Top] == nil {
			_ = s.listBlobs(ctx, repo) // on an error, none of its files counts as committed
		}
	}
	return repo
}

// separate rewrites, in place, the edits of text files whose bases are not committed.
func (s *separator) separate(ctx context.Context, files []overlay.Entry) {
	for i, e := range files {
		if !e.Before.Mode.IsRegular() {
			continue
		}
		key := baseKey{e.Path, e.Before.Hash}
		if _, isKnown := s.bases[key]; !isKnown {
			s.bases[key] = s.committedFor(ctx, e)
		}
		base := s.bases[key]
		if base == nil {
			continue
		}
		if !e.After.Mode.IsRegular() { // no content is carried, but the receiver has the committed file
			if base.Mode.Exists() {
				files[i].Before = *base
			}
			continue
		}
		before, wasText, _ := e.Before.Text()
		after, isText, _ := e.After.Text()
		committed, _ := base.Read() // it is in memory
		name := text.Path(e.Path[len(s.repo.Top)+1:])
		if !wasText || !isText {
			s.mixed = append(s.mixed, name)
			continue
		}
		moved, overlaps := diff.Transplant(before, after, committed)
		if base.Mode.Exists() && overlaps == 0 {
			files[i].Before, files[i].After = *base, overlay.WithData(e.After.Mode, moved)
			files[i].After.Mtime = e.After.Mtime
		} else if hasOtherLines(before, committed) {
			s.mixed = append(s.mixed, name)
		}
	}
}

// committedFor returns HEAD's version of an entry's file, which is zero if HEAD lacks the file. It returns nil if the
// entry's base is committed, in HEAD or in HEAD's history.
func (s *separator) committedFor(ctx context.Context, e overlay.Entry) *overlay.Version {
	repo := s.repoOf(ctx, e.Path)
	name := strings.TrimPrefix(fsx.Rest(e.Path, repo.Top), "/")
	blob, git := s.blobs[repo.Top][name], repo.Git()
	own, _ := gitrepo.NamingFor(string(make([]byte, len(s.repo.HEAD().Commit)/2))).Blob(e.Before)
	if own == blob {
		return nil
	}
	var committed overlay.Version
	if data, err := git.Run(ctx, nil, "cat-file", "--filters", "HEAD:"+name); err == nil {
		committed = overlay.WithData(e.Before.Mode, []byte(data))
	}
	if committed.SameContent(e.Before) {
		return nil
	}
	earlier, _ := git.Line(ctx, "log", "-1", "--format=%h", "--find-object="+own, "HEAD", "--", ":(top,literal)"+name)
	if earlier != "" {
		return nil
	}
	return &committed
}

func hasOtherLines(base, committed []byte) bool {
	edits := diff.Edits(diff.Split(committed), diff.Split(base))
	return slices.ContainsFunc(edits, func(e diff.Edit) bool { return e.B1 > e.B0 })
}

// check fails if any step has a file from which the user's uncommitted lines could not be taken out. s may be nil.
func (s *separator) check() error {
	if s == nil || len(s.mixed) == 0 {
		return nil
	}
	slices.Sort(s.mixed)
	names := text.Some(slices.Compact(s.mixed), 5)
	const format = "nothing was pushed: the task has edited lines that you have not committed, in %s"
	return fault.New(fault.Blocked, format, names).
		Next("commit those, or if they may leave, use --allow uncommitted")
}

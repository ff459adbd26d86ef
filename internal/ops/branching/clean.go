package branching

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// startClean makes a branch's head without a sandbox, if the branch starts at the user's HEAD and the project is a
// clean checkout of that commit. A snapshot is then all that the branch needs. Otherwise startClean returns nil. The
// caller must keep layers from being collected until it has recorded the head.
func startClean(ctx context.Context, w project.Workspace, branch, commit string) (*store.Head, error) {
	p, repo := w.Project, w.Project.Repo()
	if repo.HEAD().Commit != commit || mayDifferFromCheckout(repo) {
		return nil, nil
	}
	var git *cleanGit
	var gitErr error
	var reading sync.WaitGroup
	reading.Go(func() { git, gitErr = readCleanGit(ctx, w, branch, commit) })
	snapshot, err := session.Snapshot(ctx, w, sandboxed(w, "true"))
	reading.Wait()
	if err := cmp.Or(err, gitErr); err != nil || git == nil || !snapshot.IsSnapshot() {
		return nil, err
	}
	if !p.Ground(ground.Hiding{}).IsCheckoutOf(ctx, snapshot, git.staged, git.indexTime) {
		return nil, nil
	}
	h := &store.Head{Boot: p.Store.Boot(), Updated: time.Now().UTC(), Ground: snapshot}
	h.Ground.Still = h.Updated.UnixNano()
	h.Stack, err = p.Store.Layers.Cover(nil, git.entries)
	return h, err
}

// mayDifferFromCheckout reports whether a file that git takes for clean may have other line endings than git would
// give it. See checkOut.
func mayDifferFromCheckout(repo gitrepo.Repo) bool {
	attributes, _ := fsx.ReadFile(fsx.Disk, repo.Top+"/.gitattributes") // there may be none
	return bytes.Contains(attributes, []byte("eol=crlf"))
}

// cleanGit is git's state for a new branch at the user's HEAD, when nothing is staged.
type cleanGit struct {
	entries   []overlay.Entry // the changes to git's state that create the branch and switch to it
	staged    index.Index     // has exactly the commit's files
	indexTime int64           // when the index was written
}

// readCleanGit works out git's state for the new branch. It returns nil unless the user is at the commit, has nothing
// staged, has no merge or rebase under way, and has no branch of that name.
func readCleanGit(ctx context.Context, w project.Workspace, branch, commit string) (*cleanGit, error) {
	p, repo := w.Project, w.Project.Repo()
	// Keep writes a ref, which would outdate a frozen copy of git's state. So Keep comes first, and the branch's first
	// run can reuse the copy that is made here.
	if err := pending.Keep(ctx, p, commit); err != nil {
		return nil, err
	}
	frozen, err := control.CatchUpRequest(w, &store.Head{}, "").Freezer.Freeze(ctx)
	if err != nil || frozen.Head.Commit != commit || frozen.Operation != "" {
		return nil, err
	}
	files, err := gitdir.Stored{Frozen: frozen.Layer}.FrozenFiles(p.Store.Layers)
	file := overlay.Find(files, repo.Dir+"/index")
	if err != nil || file == nil {
		return nil, err
	}
	git := repo.Git("GIT_INDEX_FILE=" + file.After.Source.File())
	_, differs := git.Line(ctx, "diff-index", "--cached", "--quiet", "--ignore-submodules=none", commit, "--")
	staged, unreadable := gitmerge.IndexOf(file.After)
	entries, isNew := gitmerge.BranchAtHEAD(repo, files, branch)
	if differs != nil || unreadable != nil || !isNew {
		return nil, nil
	}
	return &cleanGit{entries, staged, file.After.Mtime}, nil
}

package carry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Arrival builds a workspace's entries from what was carried from another clone. It trusts nothing that arrives.
type Arrival struct {
	Repo    gitrepo.Repo
	Scratch string // an empty directory that lasts until the entries are in layers
	Base    string // the commit on which the workspace began; "" if there is none
	Index   []byte // the index file that the carried changes start from; nil if that is not known
	packs   []overlay.Entry
	lender  *gitmerge.Lender // nil unless Borrow has been called
}

func (a *Arrival) git(env ...string) gitcmd.Git {
	own := []string{
		"GIT_OBJECT_DIRECTORY=" + a.Scratch + "/objects", gitcmd.Borrowing(a.Repo.Common + "/objects"),
		"GIT_NO_REPLACE_OBJECTS=1",
	}
	if a.lender != nil {
		own[1] = a.lender.Borrowing
	}
	return a.Repo.Git(append(own, env...)...)
}

// Borrow lets what arrives refer to the objects among a workspace's entries, until Close.
func (a *Arrival) Borrow(entries []overlay.Entry) (err error) {
	if a.Repo.Top != "" {
		a.lender, err = gitmerge.NewLender(a.Repo, entries, len(a.Base)/2)
	}
	return err
}

// Close deletes the temporary files that Borrow made.
func (a *Arrival) Close() {
	if a.lender != nil {
		a.lender.Close()
	}
}

// AddPack has git check a pack of objects, as strictly as for a push, and keeps the pack for Entries.
func (a *Arrival) AddPack(ctx context.Context, pack io.Reader) error {
	if err := os.MkdirAll(a.Scratch+"/objects/pack", 0o700); err != nil {
		return err
	}
	said, err := a.git().Feed(ctx, pack, "index-pack", "--stdin", "--strict")
	name := strings.TrimSpace(strings.TrimPrefix(said, "pack"))
	if err != nil || !gitstate.IsObjectName(name) {
		return fmt.Errorf("git does not accept its objects: %w", err)
	}
	for _, ending := range []string{".idx", ".pack"} {
		rel := "/objects/pack/pack-" + name + ending
		v, err := overlay.Describe(fsx.Source{Dir: a.Scratch, Rel: rel}, fsx.Probe(a.Scratch+rel))
		if err != nil {
			return err
		}
		v.Ino = 0
		v.Ctime = 0
		a.packs = append(a.packs, overlay.Entry{Path: a.Repo.Common + rel, After: v})
	}
	return nil
}

var stagedSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(100644|100755|120000|160000) ([0-9a-f]{40}|[0-9a-f]{64}) [0-3]$`)
})

func (c Carried) check() error {
	isPosition := func(values []string) bool {
		at := positionOf(strings.Join(values, ""))
		onBranch := isCarriedRef(at.Branch) && at.Commit == ""
		return len(values) == 1 && formatPosition(at) == values[0] &&
			(onBranch || gitstate.IsObjectName(at.Commit) && (at.Branch == "" || isCarriedRef(at.Branch)))
	}
	if (c.Head.From != nil || c.Head.To != nil) && !(isPosition(c.Head.From) && isPosition(c.Head.To)) {
		return errors.New("what it says of HEAD makes no sense")
	}
	for _, ref := range c.Refs {
		if !ref.isOfRef() {
			return fmt.Errorf("it moves %.200q, which is no branch or tag, or to what is no object", ref.Name)
		}
	}
	for _, path := range c.Staged {
		isWrong := func(value string) bool { return !stagedSyntax().MatchString(value) }
		if slices.ContainsFunc(slices.Concat(path.From, path.To), isWrong) {
			return fmt.Errorf("what it stages as %.200q makes no sense", path.Name)
		}
	}
	return nil
}

// Entries returns, in any order, the entries that make the changes in c and add all the packs so far. when is the time
// for the reflog's lines.
func (a *Arrival) Entries(ctx context.Context, c Carried, when time.Time) ([]overlay.Entry, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	r := a.Repo
	entries := slices.Clone(a.packs)
	logged := func(dir, name, from, to string) {
		if !gitstate.IsObjectName(from) {
			from = strings.Repeat("0", len(to))
		}
		if to != "" && !strings.HasPrefix(name, "refs/tags/") {
			line := fmt.Sprintf("%s %s ws <ws> %d +0000\t%s\n", from, to, max(when.Unix(), 1), gitstate.PullMessage)
			entries = append(entries, gitmerge.Part(dir+"/logs/"+name, "", line))
		}
	}
	for _, ref := range c.Refs {
		from, to := strings.Join(ref.From, ""), strings.Join(ref.To, "")
		e := gitmerge.Part(r.Common+"/"+ref.Name, string(gitcmd.Lines(ref.From)), string(gitcmd.Lines(ref.To)))
		if from == unknownValue {
			e.Before = overlay.Version{Unknown: true}
		}
		entries = append(entries, e)
		logged(r.Common, ref.Name, from, to)
	}
	start := a.Base
	if c.Head.To != nil {
		from, to := positionOf(c.Head.From[0]), positionOf(c.Head.To[0])
		start = from.Commit
		entries = append(entries, gitmerge.HEADEntry(r, from, to))
		logged(r.Dir, "HEAD", from.Commit, to.Commit)
	}
	if c.Head.To == nil && len(c.Staged) == 0 {
		return entries, nil
	}
	index, err := a.index(ctx, start, c.Staged)
	return append(entries, index), err
}

// index returns the entry for the index. Unless a.Index is set, the base is the commit with nothing else staged.
func (a *Arrival) index(ctx context.Context, commit string, staged []Move) (e overlay.Entry, _ error) {
	path := a.Scratch + "/index"
	git := a.git("GIT_INDEX_FILE=" + path)
	plain := []string{
		"-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.hooksPath=/dev/null",
	}
	if err := errors.Join(os.MkdirAll(a.Scratch+"/objects", 0o700), os.RemoveAll(path)); err != nil {
		return e, err
	}
	var err error
	if a.Index != nil {
		err = os.WriteFile(path, a.Index, 0o600)
	} else {
		_, err = git.Run(ctx, nil, append(plain, "read-tree", cmp.Or(commit, "--empty"))...)
	}
	if err != nil {
		return e, err
	}
	stage := func(values func(Move) []string) (overlay.Version, error) {
		var lines []string
		for _, m := range staged {
			// Mode 0 removes a path. Git wants an object's name with that, and any will do.
			if all := slices.Concat(m.From, m.To); len(all) > 0 {
				lines = append(lines, "0 "+strings.Fields(all[0])[1]+" 0\t"+m.Name)
			}
			for _, value := range values(m) {
				lines = append(lines, value+"\t"+m.Name)
			}
		}
		_, err := git.Run(ctx, gitcmd.Joined(lines), append(plain, "update-index", "-z", "--index-info")...)
		data, readErr := os.ReadFile(path)
		return overlay.WithData(0o644, data), errors.Join(err, readErr)
	}
	before, beforeErr := stage(func(m Move) []string { return m.From })
	after, afterErr := stage(func(m Move) []string { return m.To })
	e = overlay.Entry{Path: a.Repo.Dir + "/index", Before: before, After: after, Flags: overlay.GitPart}
	return e, errors.Join(beforeErr, afterErr)
}

package gitrepo

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitstate"
)

// Shortcut answers questions about a workspace's history without starting git for that workspace. A task's commits are
// mostly a short line of loose objects on top of a real commit. A Shortcut reads that line itself, and what remains is
// a question about real commits, which other workspaces ask too.
//
// Each method reports whether it could answer. It can't for anything else, such as a merge or a pack of the task's, and
// the caller must then ask git. A nil Shortcut answers nothing.
type Shortcut struct {
	batch *batch
	loose func(object string) (file string)
}

// ShortcutFor returns a Shortcut for the git directory dir; nil unless ctx has a batch for that repository. loose
// returns the file of one of the workspace's loose objects, or "". The workspace must not have changed where history
// ends, nor which repositories lend objects.
func ShortcutFor(ctx context.Context, dir string, loose func(object string) (file string)) *Shortcut {
	b := batchOf(ctx)
	if b == nil || b.repo.Top == "" || dir != b.repo.Common {
		return nil
	}
	return &Shortcut{b, loose}
}

func (s *Shortcut) canRead(object string) bool {
	return s != nil && gitstate.IsObjectName(object) && s.batch.open(object)
}

// read returns a small object of the workspace's, or a real one.
func (s *Shortcut) read(object string, kind plumbing.ObjectType) (_ []byte, ok bool) {
	if !s.canRead(object) {
		return nil, false
	}
	file := s.loose(object)
	if file == "" {
		data, err := s.batch.content(object, kind.String())
		return data, err == nil
	}
	data, err := inflateLoose(file, kind)
	return data, err == nil && nameLike(object, kind, data) == object
}

// nameLike returns the hex name of an object, by the hash that the name like was made with.
func nameLike(like string, kind plumbing.ObjectType, data []byte) string {
	hash := sha1.New()
	if len(like) == 2*sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "%s %d\x00%s", kind, len(data), data)
	return hex.EncodeToString(hash.Sum(nil))
}

type commit struct {
	tree    string
	parents []string
	message string
}

func (s *Shortcut) commit(name string) (c commit, ok bool) {
	data, ok := s.read(name, plumbing.CommitObject)
	header, message, _ := strings.Cut(string(data), "\n\n")
	lines := strings.Split(header, "\n")
	c.message = message
	c.tree = strings.TrimPrefix(lines[0], "tree ")
	for _, line := range lines[1:] {
		parent, isParent := strings.CutPrefix(line, "parent ")
		if !isParent {
			break
		}
		c.parents = append(c.parents, parent)
	}
	return c, ok
}

// line is the history of a commit, down to the first commit that the real repository has.
type line struct {
	own  []string // newest first
	base string
}

func (s *Shortcut) line(tip string) (l line, ok bool) {
	const mostOwn = 50
	for l.base = tip; s.canRead(l.base) && len(l.own) <= mostOwn; {
		if real, err := s.batch.header(l.base); err != nil || real.kind != "" {
			return l, real.kind == "commit"
		}
		c, ok := s.commit(l.base)
		if !ok || len(c.parents) != 1 {
			break
		}
		l.own = append(l.own, l.base)
		l.base = c.parents[0]
	}
	return l, false
}

// MergeBase returns the latest common ancestor of two commits; "" if there is none.
func (s *Shortcut) MergeBase(a, b string) (_ string, ok bool) {
	x, hasX := s.line(a)
	y, hasY := s.line(b)
	if !hasX || !hasY {
		return "", false
	}
	for _, name := range append(x.own, x.base) {
		if name == y.base || slices.Contains(y.own, name) {
			return name, true
		}
	}
	out, err := s.batch.ask("", "merge-base", x.base, y.base)
	return strings.TrimSpace(out), err == nil || gitcmd.ExitedWith(err, 1)
}

// Count returns the number of commits that to has and from lacks.
func (s *Shortcut) Count(from, to string) (count int, ok bool) {
	x, hasX := s.line(from)
	y, hasY := s.line(to)
	if !hasX || !hasY {
		return 0, false
	}
	count = len(slices.DeleteFunc(y.own, func(name string) bool { return slices.Contains(x.own, name) }))
	if x.base == y.base {
		return count, true
	}
	out, _ := s.batch.ask("", "rev-list", "--count", x.base+".."+y.base)
	real, err := strconv.Atoi(strings.TrimSpace(out))
	return count + real, err == nil
}

// commits is Borrowed.Commits.
func (s *Shortcut) commits(span Span, limit int, withFiles bool) (commits []Logged, ok bool) {
	l, ok := s.line(span.To)
	if !ok {
		return nil, false
	}
	for _, excepted := range append(slices.Clip(span.Except), span.From) {
		if other, ok := s.line(excepted); gitstate.IsObjectName(excepted) && (!ok || len(other.own) > 0) {
			return nil, false
		}
	}
	for _, name := range l.own {
		logged, ok := s.logged(name, withFiles)
		if !ok {
			return nil, false
		}
		commits = append(commits, logged)
	}
	span.To = l.base
	real, err := s.realCommits(span, limit, withFiles)
	commits = append(commits, real...)
	if limit >= 0 {
		commits = commits[:min(limit, len(commits))]
	}
	return commits, err == nil
}

func (s *Shortcut) realCommits(span Span, limit int, withFiles bool) ([]Logged, error) {
	b := s.batch
	revisions := string(Borrowed{Repo: b.repo, Dir: b.repo.Common}.revisions(b.ctx, b.plain, span))
	if strings.Contains(revisions, "^"+span.To) {
		return nil, nil
	}
	out, err := b.ask(revisions, logArgs(limit, withFiles)...)
	return parseLog(strings.Split(out, "\x00")), err
}

// logged describes a commit that has one parent.
func (s *Shortcut) logged(name string, withFiles bool) (_ Logged, ok bool) {
	c, ok := s.commit(name)
	subject, body, _ := strings.Cut(strings.TrimLeft(c.message, "\n"), "\n\n")
	logged := Logged{Name: name, Short: name[:shortName], Body: strings.TrimLeft(body, "\n")}
	logged.Subject = strings.ReplaceAll(strings.TrimSpace(subject), "\n", " ")
	if ok && withFiles {
		logged.Files, ok = s.Between(c.parents[0], name)
	}
	return logged, ok
}

// AreWhole reports whether some blobs and commits are known to be present, along with all that they refer to. As in
// git's own check of a push, whatever a real ref leads to counts as whole.
func (s *Shortcut) AreWhole(objects []string) bool {
	for _, object := range objects {
		if !s.hasBlob(object) && !s.isWholeCommit(object) {
			return false
		}
	}
	return s != nil
}

func (s *Shortcut) hasBlob(object string) bool {
	if !s.canRead(object) {
		return false
	}
	if file := s.loose(object); file != "" {
		_, err := inflateLoose(file, plumbing.BlobObject)
		return err == nil
	}
	real, _ := s.batch.header(object) // then it has no kind
	return real.kind == "blob"
}

func (s *Shortcut) isWholeCommit(tip string) bool {
	l, ok := s.line(tip)
	if !ok {
		return false
	}
	for _, name := range l.own {
		logged, ok := s.logged(name, true) // this reads each tree that the parent lacks
		isLacking := func(c RawChange) bool { return c.New.isBlob() && !s.hasBlob(c.New.Object) }
		if !ok || slices.ContainsFunc(logged.Files, isLacking) {
			return false
		}
	}
	unreached, err := s.realCommits(Span{To: l.base}, 1, false)
	return err == nil && len(unreached) == 0
}

package carry

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Packer writes a git pack of the objects that another clone needs. It takes them from both the user's repository and
// the objects that the workspace's tasks have added. Git runs under no configuration that a task wrote.
type Packer struct {
	lender *gitmerge.Lender
	revs   []byte // what to include, and what not, as git's input
}

// NewPacker returns a Packer for the objects that tips need and known do not. tips must not be empty. The caller closes
// the Packer.
func NewPacker(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, tips, known []string) (*Packer, error) {
	lender, err := gitmerge.NewLender(r, entries, len(tips[0])/2)
	if err != nil {
		return nil, err
	}
	p := &Packer{lender: lender, revs: gitcmd.Lines(tips)}
	missing, err := missingAmong(ctx, lender.Git, known)
	for _, object := range known {
		if !slices.Contains(missing, object) {
			p.revs = append(p.revs, "^"+object+"\n"...)
		}
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close deletes the Packer's temporary files.
func (p *Packer) Close() { p.lender.Close() }

// Missing returns those of the objects that the repository lacks.
func Missing(ctx context.Context, r gitrepo.Repo, objects []string) ([]string, error) {
	return missingAmong(ctx, r.Git(), objects)
}

func missingAmong(ctx context.Context, git gitcmd.Git, objects []string) (missing []string, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	answers, err := git.Run(ctx, gitcmd.Lines(objects), "cat-file", "--batch-check")
	for line := range strings.Lines(answers) {
		if object, isMissing := strings.CutSuffix(line, " missing\n"); isMissing {
			missing = append(missing, object)
		}
	}
	return missing, err
}

// Boundary returns the commits that are left out of the pack, and that are parents of commits in it.
func (p *Packer) Boundary(ctx context.Context) (commits []string, _ error) {
	listed, err := p.lender.Git.Run(ctx, p.revs, "rev-list", "--boundary", "--stdin")
	for line := range strings.FieldsSeq(listed) {
		if commit, isBoundary := strings.CutPrefix(line, "-"); isBoundary {
			commits = append(commits, commit)
		}
	}
	return commits, err
}

// Write writes the pack. Git uses one thread, so that the same objects always give the same bytes.
func (p *Packer) Write(ctx context.Context, to io.Writer) error {
	return p.lender.Git.Stream(ctx, p.revs, func(pack *bufio.Reader) error {
		_, err := io.Copy(to, pack)
		return err
	}, "pack-objects", "--revs", "--stdout", "-q", "--threads=1", "--delta-base-offset")
}

// Each calls visit for each object of the pack but the trees, with up to overlay.MaxText bytes of its content. name is
// a blob's path.
func (p *Packer) Each(ctx context.Context, visit func(object, name string, content []byte)) error {
	listed, err := p.lender.Git.Run(ctx, p.revs, "rev-list", "--objects", "--stdin")
	if err != nil {
		return err
	}
	return p.lender.Git.Stream(ctx, []byte(listed), func(objects *bufio.Reader) error {
		for range strings.Lines(listed) {
			header, err := objects.ReadString('\n')
			fields := strings.SplitN(strings.TrimSuffix(header, "\n"), " ", 4)
			if err != nil || len(fields) < 4 {
				return fmt.Errorf("it answered %q", strings.TrimSpace(header))
			}
			size, _ := strconv.ParseInt(fields[1], 10, 64) // git wrote it
			content, _ := io.ReadAll(io.LimitReader(objects, min(size, overlay.MaxText)))
			_, _ = io.CopyN(io.Discard, objects, size-int64(len(content))+1) // if git has failed, Stream says so
			if fields[2] != "tree" {
				visit(fields[0], fields[3], content)
			}
		}
		return nil
	}, "cat-file", "--batch=%(objectname) %(objectsize) %(objecttype) %(rest)", "--buffer")
}

// Mentions reports whether some file of the commits holds every line of the text wanted.
func Mentions(ctx context.Context, r gitrepo.Repo, commits []string, wanted string) bool {
	if len(commits) == 0 {
		return false
	}
	args := slices.Concat([]string{"grep", "-qF", "--all-match", "-f", "-"}, commits, []string{"--", ":/"})
	_, err := r.Git().Run(ctx, []byte(wanted), args...)
	return err == nil
}

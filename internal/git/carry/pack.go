package carry

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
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

// Packer reads the objects that a repository would have with a workspace's, under no configuration of a task's.
type Packer struct {
	lender *gitmerge.Lender
	revs   []byte // what to include, and what not, as git's input
}

// NewPacker returns one for what tips reach and known does not. It must be closed.
func NewPacker(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, tips, known []string) (*Packer, error) {
	hashSize := sha1.Size
	if len(tips[0]) == 2*sha256.Size {
		hashSize = sha256.Size
	}
	lender, err := gitmerge.NewLender(r, entries, hashSize)
	if err != nil {
		return nil, err
	}
	p := &Packer{lender: lender, revs: []byte(strings.Join(tips, "\n") + "\n")}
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

// Close deletes what it needed.
func (p *Packer) Close() { p.lender.Close() }

// Missing returns the objects that the repository lacks.
func Missing(ctx context.Context, r gitrepo.Repo, objects []string) ([]string, error) {
	return missingAmong(ctx, r.Git(), objects)
}

func missingAmong(ctx context.Context, git gitcmd.Git, objects []string) (missing []string, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	answers, err := git.Run(ctx, []byte(strings.Join(objects, "\n")+"\n"), "cat-file", "--batch-check")
	for line := range strings.Lines(answers) {
		if object, isMissing := strings.CutSuffix(line, " missing\n"); isMissing {
			missing = append(missing, object)
		}
	}
	return missing, err
}

// Boundary returns the commits that the new ones rest on.
func (p *Packer) Boundary(ctx context.Context) (commits []string, _ error) {
	listed, err := p.lender.Git.Run(ctx, p.revs, "rev-list", "--boundary", "--stdin")
	for line := range strings.FieldsSeq(listed) {
		if commit, isBoundary := strings.CutPrefix(line, "-"); isBoundary {
			commits = append(commits, commit)
		}
	}
	return commits, err
}

// Write writes the pack. One thread makes it the same each time.
func (p *Packer) Write(ctx context.Context, to io.Writer) error {
	var said bytes.Buffer
	cmd := p.lender.Git.Command(ctx, "pack-objects", "--revs", "--stdout", "-q",
		"--threads=1", "--delta-base-offset")
	cmd.Stdin = bytes.NewReader(p.revs)
	cmd.Stdout = to
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git pack-objects: %s (%w)", bytes.TrimSpace(said.Bytes()), err)
	}
	return nil
}

// Each visits the new objects, with as much of each as can be text. It passes over trees.
func (p *Packer) Each(ctx context.Context, visit func(object, name string, content []byte)) error {
	listed, err := p.lender.Git.Run(ctx, p.revs, "rev-list", "--objects", "--stdin")
	if err != nil {
		return err
	}
	cmd := p.lender.Git.Command(ctx, "cat-file",
		"--batch=%(objectname) %(objectsize) %(objecttype) %(rest)", "--buffer")
	cmd.Stdin = strings.NewReader(listed)
	pipe, err := cmd.StdoutPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	objects := bufio.NewReader(pipe)
	for {
		header, err := objects.ReadString('\n')
		fields := strings.SplitN(strings.TrimSuffix(header, "\n"), " ", 4)
		if err != nil || len(fields) < 4 {
			_, _ = io.Copy(io.Discard, objects) // so that git can end
			return errors.Join(cmd.Wait(), unlessAtEnd(header))
		}
		size, _ := strconv.ParseInt(fields[1], 10, 64) // git wrote it
		content, _ := io.ReadAll(io.LimitReader(objects, min(size, overlay.MaxText)))
		_, _ = io.CopyN(io.Discard, objects, size-int64(len(content))+1) // if git has failed, the next header says so
		if fields[2] != "tree" {
			visit(fields[0], fields[3], content)
		}
	}
}

func unlessAtEnd(header string) error {
	if header == "" {
		return nil
	}
	return fmt.Errorf("git cat-file: %s", strings.TrimSpace(header))
}

// Mentions reports whether one file of some commits holds every line of a text.
func Mentions(ctx context.Context, r gitrepo.Repo, commits []string, wanted string) bool {
	if len(commits) == 0 {
		return false
	}
	args := slices.Concat([]string{"grep", "-qF", "--all-match", "-f", "-"}, commits, []string{"--", ":/"})
	_, err := r.Git().Run(ctx, []byte(wanted), args...)
	return err == nil
}

//go:build unix

package gitstate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// Carried is what a workspace does to a repository, in terms that hold in any clone of it.
// This file takes that from a workspace's entries, and arrive.go makes entries of it again.
type Carried struct {
	Head   Move // between positions; zero if it stays
	Refs   []Move
	Staged []Move // each value is "MODE OBJECT STAGE"
}

// Move is a change of what a name stands for. Only a path in conflict has more than one value.
type Move struct {
	Name     string
	From, To []string
}

// unknownValue is where a ref came from, if that can't be told.
const unknownValue = "unknown"

// Equal reports whether both say the same.
func (c Carried) Equal(other Carried) bool {
	same := func(a, b Move) bool {
		return a.Name == b.Name && slices.Equal(a.From, b.From) && slices.Equal(a.To, b.To)
	}
	return same(c.Head, other.Head) &&
		slices.EqualFunc(c.Refs, other.Refs, same) &&
		slices.EqualFunc(c.Staged, other.Staged, same)
}

// isCarriedRef leaves out what means something only in one clone, such as stashes and remotes.
func isCarriedRef(name string) bool {
	isBranchOrTag := fsx.Beneath(name, "refs/heads") || fsx.Beneath(name, "refs/tags")
	return validRef(name) && !strings.Contains(name, "..") && isBranchOrTag
}

// Carry returns what sorted entries do to the repository, and the refs that it leaves out.
func (r Repo) Carry(entries []overlay.Entry) (c Carried, left []string, _ error) {
	if r.Top == "" {
		return c, nil, nil
	}
	position := changed(entries, r.Dir+factMark+positionFact)
	if position == nil {
		position = r.loggedPosition(entries)
	}
	if position != nil {
		c.Head = Move{From: []string{parsePosition(position.Before).String()}, To: []string{value(position.After)}}
	}
	for _, e := range overlay.Beneath(entries, r.Common+factMark+"refs") {
		_, name := factName(e)
		move := Move{Name: name, From: strings.Fields(value(e.Before)), To: strings.Fields(value(e.After))}
		if e.Before.Unknown {
			move.From = []string{unknownValue}
		}
		if !e.Unchanged() && move.isOfRef() {
			c.Refs = append(c.Refs, move)
		} else if !e.Unchanged() {
			left = append(left, name)
		}
	}
	index := changed(entries, r.Dir+"/index")
	if index == nil {
		return c, left, nil
	}
	read := indexReader(r.Dir, entries)
	before, beforeErr := read(index.Before)
	after, afterErr := read(index.After)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return c, nil, fmt.Errorf("what the task has staged can't be told: %w", err)
	}
	for _, name := range Differences(before, after) {
		c.Staged = append(c.Staged, Move{name, stagedValues(before, name), stagedValues(after, name)})
	}
	return c, left, nil
}

func (m Move) isOfRef() bool {
	isObject := func(values []string) bool { return len(values) == 0 || len(values) == 1 && IsObjectName(values[0]) }
	return isCarriedRef(m.Name) && isObject(m.To) && (isObject(m.From) || slices.Equal(m.From, []string{unknownValue}))
}

func stagedValues(x Index, name string) (values []string) {
	const stageShift = 12
	for _, e := range x.Lookup(name) {
		if e.extended&intentToAdd == 0 {
			stage := e.flags & stageMask >> stageShift
			values = append(values, fmt.Sprintf("%o %s %d", e.Mode(), hex.EncodeToString([]byte(e.Object)), stage))
		}
	}
	return values
}

// Objects returns those that it comes to rely on, and those that it started from.
func (c Carried) Objects() (tips, starts []string) {
	if c.Head.To != nil {
		tips = append(tips, positionOf(c.Head.To[0]).Commit)
		starts = append(starts, positionOf(c.Head.From[0]).Commit)
	}
	for _, ref := range c.Refs {
		tips = append(tips, ref.To...)
		starts = append(starts, ref.From...)
	}
	const submodule = "160000"
	for _, path := range c.Staged {
		for _, staged := range path.To {
			if fields := strings.Fields(staged); len(fields) == 3 && fields[0] != submodule {
				tips = append(tips, fields[1])
			}
		}
	}
	isNone := func(name string) bool { return !IsObjectName(name) }
	return slices.DeleteFunc(tips, isNone), slices.DeleteFunc(starts, isNone)
}

func positionOf(stored string) Position { return parsePosition(oneLine(stored)) }

// Packer reads the objects that a repository would have with a workspace's, under no configuration of a task's.
type Packer struct {
	preview *preview
	revs    []byte // what to include, and what not, as git's input
}

// NewPacker returns one for what tips reach and known does not. It must be closed.
func (r Repo) NewPacker(ctx context.Context, entries []overlay.Entry, tips, known []string) (*Packer, error) {
	hashSize := sha1.Size
	if len(tips[0]) == 2*sha256.Size {
		hashSize = sha256.Size
	}
	preview, err := r.newPreview(r.Common, entries, hashSize)
	if err != nil {
		return nil, err
	}
	p := &Packer{preview: preview, revs: []byte(strings.Join(tips, "\n") + "\n")}
	missing, err := missingAmong(ctx, preview.plain, known)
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
func (p *Packer) Close() { p.preview.close() }

// Missing returns the objects that the repository lacks.
func (r Repo) Missing(ctx context.Context, objects []string) ([]string, error) {
	return missingAmong(ctx, r.Git(), objects)
}

func missingAmong(ctx context.Context, git Git, objects []string) (missing []string, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	answers, err := git.run(ctx, []byte(strings.Join(objects, "\n")+"\n"), []string{"cat-file", "--batch-check"})
	for line := range strings.Lines(answers) {
		if object, isMissing := strings.CutSuffix(line, " missing\n"); isMissing {
			missing = append(missing, object)
		}
	}
	return missing, err
}

// Boundary returns the commits that the new ones rest on.
func (p *Packer) Boundary(ctx context.Context) (commits []string, _ error) {
	listed, err := p.preview.plain.run(ctx, p.revs, []string{"rev-list", "--boundary", "--stdin"})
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
	cmd := p.preview.plain.Command(ctx, "pack-objects", "--revs", "--stdout", "-q",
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
	listed, err := p.preview.plain.run(ctx, p.revs, []string{"rev-list", "--objects", "--stdin"})
	if err != nil {
		return err
	}
	cmd := p.preview.plain.Command(ctx, "cat-file",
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
func (r Repo) Mentions(ctx context.Context, commits []string, wanted string) bool {
	if len(commits) == 0 {
		return false
	}
	args := slices.Concat([]string{"grep", "-qF", "--all-match", "-f", "-"}, commits, []string{"--", ":/"})
	_, err := r.Git().run(ctx, []byte(wanted), args)
	return err == nil
}

// TrackedIn returns a test for the paths that a workspace's index has. It reads that only if it is asked.
func (r Repo) TrackedIn(entries []overlay.Entry) func(path string) bool {
	index := sync.OnceValue(func() Index {
		staged, _ := r.WorkspaceIndex(entries) // then nothing counts as tracked, and less is carried
		return staged
	})
	return func(path string) bool {
		if r.Top == "" || !fsx.Beneath(path, r.Top) {
			return false
		}
		name := path[len(r.Top)+1:]
		return len(index().Lookup(name)) > 0 || index().Holds(name)
	}
}

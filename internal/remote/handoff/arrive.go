package handoff

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// arrival reads the steps of an artifact, in order, and turns them into entries. The files' content waits in a scratch
// directory until the caller builds layers.
type arrival struct {
	project *project.Project
	from    *artifact.Artifact
	scratch string
	spool   *os.File // the small files, one after another
	spooled int64    // the size of spool
	large   int      // the number of files that were too large for spool

	git     carry.Arrival
	carried *carry.Carried           // the changes to git's state; nil unless the present step has any
	gitPart []overlay.Entry          // the entries for git's state so far
	files   map[string]overlay.Entry // the entries for files so far, by path
	output  []byte                   // what the command printed, if the artifact has that
}

const (
	largestSpooled = 1 << 20
	largestOutput  = 16 << 20
)

// arrive checks that an artifact fits the project, and calls do with an arrival for it. No layer is collected until do
// returns.
func arrive(ctx context.Context, p *project.Project, from *artifact.Artifact, do func(*arrival) error) error {
	if err := checkFits(ctx, p, from.Summary); err != nil {
		return err
	}
	scratch, removeScratch, err := p.Store.Scratch(ctx)
	if err != nil {
		return err
	}
	defer removeScratch()
	from.Scratch = scratch
	a := &arrival{project: p, from: from, scratch: scratch, files: map[string]overlay.Entry{}}
	a.git = carry.Arrival{Repo: p.Repo(), Scratch: scratch + "/git", Base: from.Summary.Commit}
	a.spool, err = os.Create(scratch + "/spool")
	if err != nil {
		return err
	}
	defer a.spool.Close()
	return p.Store.KeepLayers(ctx, func() error { return do(a) })
}

// checkFits fails unless the project has the same place in its repository as the sender's, and has the commits that the
// artifact builds on.
func checkFits(ctx context.Context, p *project.Project, s artifact.Summary) error {
	isWrong := func(name string) bool { return !gitstate.IsObjectName(name) }
	if slices.ContainsFunc(s.Needs, isWrong) || s.Commit != "" && isWrong(s.Commit) {
		return artifact.Refuse("it names a commit by what is no object's name")
	}
	if s.Commit != "" && p.Repo().Top != "" && s.Prefix != prefixOf(p) {
		return fault.New(fault.Usage, "it was pushed from the directory %s of its repository",
			text.Path("./"+string(s.Prefix))).
			Next("pull it there, with --project")
	}
	if len(s.Needs) == 0 {
		return nil
	}
	repo, err := p.NeedRepo()
	if err != nil {
		return err
	}
	missing, err := carry.Missing(ctx, repo, s.Needs)
	if err != nil || len(missing) == 0 {
		return err
	}
	began := ""
	if s.Branch != "" {
		began = "; it began on " + text.Path(strings.TrimPrefix(string(s.Branch), "refs/heads/"))
	}
	return fault.New(fault.Failed, "this clone lacks the commit %s, which the workspace builds on%.200s",
		text.Some(missing, 3), began).
		Next("fetch that, as with: git fetch origin %s", missing[0])
}

// step reads one step, and returns the workspace's state after it, as sorted entries.
func (a *arrival) step(ctx context.Context, step artifact.Step) ([]overlay.Entry, error) {
	a.carried = nil
	err := a.from.Read(step, func(r artifact.Record, content io.Reader) error {
		return cmp.Or(ctx.Err(), a.take(ctx, r, content))
	})
	if err == nil && a.carried != nil {
		a.gitPart, err = a.git.Entries(ctx, *a.carried, step.Started)
		err = refusing(err)
	}
	if err != nil {
		return nil, err
	}
	state := slices.AppendSeq(slices.Clone(a.gitPart), maps.Values(a.files))
	overlay.Sort(state)
	state = slices.CompactFunc(state, func(x, y overlay.Entry) bool { return x.Path == y.Path })
	return state, a.checkTree(state)
}

func refusing(err error) error {
	if err == nil {
		return nil
	}
	return artifact.Refuse("%.500w", err)
}

// checkTree refuses a state in which a path lies beneath a link or a file.
func (a *arrival) checkTree(state []overlay.Entry) error {
	leaf := "\x00"
	for _, e := range state {
		if fsx.Beneath(e.Path, leaf) && e.After.Mode.Exists() {
			return artifact.Refuse("it writes %s through a link, or into what is no directory",
				text.Path(a.project.Abbreviate(e.Path)))
		}
		if !fsx.Beneath(e.Path, leaf) && !e.After.Mode.IsDir() {
			leaf = e.Path
		}
	}
	return nil
}

func (a *arrival) take(ctx context.Context, r artifact.Record, content io.Reader) (err error) {
	path := a.project.Root + "/" + string(r.Name)
	switch r.Kind {
	case artifact.File:
		return a.takeFile(path, r, content)
	case artifact.Drop:
		delete(a.files, path)
		return nil
	case artifact.Output:
		if r.Size > largestOutput {
			return artifact.Refuse("it has more than %s of output", text.Size(largestOutput))
		}
		a.output, err = io.ReadAll(content)
		return err
	}
	return a.takeGit(ctx, r, content)
}

func (a *arrival) takeGit(ctx context.Context, r artifact.Record, content io.Reader) error {
	if a.git.Repo.Top == "" {
		_, err := a.project.NeedRepo()
		return err
	}
	if a.carried == nil && r.Kind != artifact.Pack && r.Kind != artifact.Git {
		return artifact.Refuse("a record is out of place")
	}
	move := carry.Move{Name: string(r.Name), From: text.Convert[string](r.From), To: text.Convert[string](r.To)}
	switch r.Kind {
	case artifact.Pack:
		return refusing(a.git.AddPack(ctx, content))
	case artifact.Git:
		a.carried = &carry.Carried{}
	case artifact.Head:
		a.carried.Head = move
	case artifact.Ref:
		a.carried.Refs = append(a.carried.Refs, move)
	case artifact.Staged:
		a.carried.Staged = append(a.carried.Staged, move)
	}
	return nil
}

func (a *arrival) takeFile(path string, r artifact.Record, content io.Reader) (err error) {
	isOurs := fsx.Within(path, a.project.Store.State) || isInGitDir(a.git.Repo, path)
	e, known := a.files[path]
	if isOurs || !known && r.Base == nil {
		return artifact.Refuse("%s has no base, or is not the project's", text.Path(string(r.Name)))
	}
	e.Path = path
	e.Flags = 0
	if r.Marked {
		e.Flags = overlay.Marked
	}
	if r.Base != nil {
		e.Before, err = a.receive(r.Base, content)
	}
	if err == nil {
		e.After, err = a.receive(r.New, content)
	}
	a.files[path] = e
	return err
}

func (a *arrival) receive(carried *artifact.Version, content io.Reader) (overlay.Version, error) {
	v := overlay.Version{
		Mode:    carried.Mode,
		Size:    carried.Size,
		Link:    string(carried.Link),
		Mtime:   carried.Mtime,
		Unknown: carried.Unknown,
	}
	switch {
	case !v.Mode.IsRegular():
		return v, nil
	case carried.Hash != nil:
		v.Hash = fsx.Hash(carried.Hash)
		return v, nil
	case v.Size > largestSpooled:
		return a.receiveLarge(v, content)
	}
	data := make([]byte, v.Size)
	if _, err := io.ReadFull(content, data); err != nil {
		return v, err
	}
	v.Hash = fsx.HashBytes(data)
	v.Source = fsx.Source{Dir: a.spool.Name(), Packed: true, Offset: a.spooled}
	a.spooled += v.Size
	_, err := a.spool.Write(data)
	return v, err
}

// receiveLarge stores a large file's content in a scratch file of its own, so that a layer can link to it and need not
// copy it.
func (a *arrival) receiveLarge(v overlay.Version, content io.Reader) (overlay.Version, error) {
	a.large++
	v.Source = fsx.Source{Dir: a.scratch, Rel: "/" + strconv.Itoa(a.large)}
	file, err := fsx.Disk.Open(v.Source.File(), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return v, err
	}
	defer file.Close()
	v.Hash, err = fsx.Stream(file, inOrder{content}, v.Size)
	return v, errors.Join(err, file.SetAttrs(fsx.Attrs{Mode: v.Mode, UID: -1, GID: -1, Mtime: v.Mtime}))
}

// inOrder presents a stream as an io.ReaderAt, for fsx.Stream, which reads from start to end.
type inOrder struct{ io.Reader }

func (r inOrder) ReadAt(p []byte, _ int64) (int, error) {
	n, err := io.ReadFull(r.Reader, p)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

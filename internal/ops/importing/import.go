// Package importing copies a directory of a container image into an empty project.
//
// The files are first copied to a stage in the project, and synced. Only then are the stage's entries moved up. The
// project's directory itself is never replaced, since the user's shell is in it.
package importing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
	"golang.org/x/sys/unix"
)

const stageName = ".ws-import"

// Result is what Import has copied. workspace.Imported explains the fields.
type Result struct {
	Digest, Path string
	Files        int
	Bytes        int64
}

// Import copies the directory dir of an image into the project. If dir is "", it takes the image's WORKDIR.
func Import(ctx context.Context, p *project.Project, reference, dir string) (Result, error) {
	if dir != "" && !path.IsAbs(dir) {
		return Result{}, fault.New(fault.Usage, "%s is not an absolute path", text.Path(dir)).
			Next("name the directory as the image has it, such as /testbed")
	}
	lock, err := lockEmpty(p.Root)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	held, err := open(ctx, p, policy.ImageFrom(reference, p.Dir, p.Home), dir == "")
	if err != nil {
		return Result{}, err
	}
	defer held.Close()
	dir = cmp.Or(dir, held.WorkDir())
	source, err := find(held, dir)
	if err != nil {
		return Result{}, err
	}
	stage := p.Root + "/" + stageName
	if err := os.Mkdir(stage, 0o700); err != nil {
		return Result{}, err
	}
	defer fsx.RemoveAll(fsx.Disk, stage)
	files, bytes, err := copyTree(ctx, source, stage, p.Progress("copying the files"))
	var setAside []string
	if err == nil {
		setAside, err = disarm(ctx, stage, p.Env)
	}
	if err == nil {
		err = fsx.Disk.SyncAll(stage)
	}
	if err == nil {
		err = moveUp(stage)
	}
	if err != nil {
		return Result{}, fmt.Errorf("nothing was imported into %s: %w", text.Path(p.Root), err)
	}
	refreshIndex(ctx, p)
	if len(setAside) > 0 {
		p.Notify(fmt.Sprintf("turned off what could make your git run the image's programs: %s; "+
			"the originals are beside them, as *%s", text.Some(setAside, 6), asideSuffix))
	}
	return Result{Digest: held.Digest, Path: path.Clean(dir), Files: files, Bytes: bytes}, nil
}

// refreshIndex gives git's index the copies' inodes and times, or git would read every file again in each workspace.
func refreshIndex(ctx context.Context, p *project.Project) {
	if !fsx.Probe(p.Root + "/.git/index").Exists() {
		return
	}
	git := gitcmd.In(p.Root, p.Env, "GIT_DIR="+p.Root+"/.git")
	// A failure costs only time.
	_, _ = git.Run(ctx, nil, "-c", "core.fsync=index", "update-index", "-q", "--ignore-submodules", "--refresh")
}

// lockEmpty keeps other imports out of a directory until the result is closed, and makes sure that the directory is
// empty. It deletes the stage of an import that was killed, if that is all there is.
func lockEmpty(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	// On a filesystem without locks, making the stage still fails for the second import.
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
		lock.Close()
		return nil, fault.New(fault.Running, "another import into %s is under way", text.Path(dir)).Next("wait for it")
	}
	names, err := lock.Readdirnames(0)
	slices.Sort(names)
	switch {
	case err != nil || len(names) == 0:
	case slices.Equal(names, []string{stageName}):
		err = fsx.RemoveAll(fsx.Disk, dir+"/"+stageName)
	case slices.Contains(names, stageName):
		err = fault.New(fault.Usage, "%s holds part of an import that was cut short", text.Path(dir)).
			Next("import into a new directory")
	default:
		err = fault.New(fault.Usage, "%s is not empty: it holds %s", text.Path(dir), text.Line(text.Some(names, 3))).
			Next("make a new directory, and import there")
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

func open(ctx context.Context, p *project.Project, reference string, needsWorkDir bool) (*image.Held, error) {
	held, err := session.Images(p).Open(ctx, reference, nil)
	if err != nil || !needsWorkDir || held.WorkingDir != nil {
		return held, err
	}
	held.Close()
	return session.Images(p).Refresh(ctx, reference)
}

// find returns the real path of a directory of the image. Links are followed as they would lead inside the image.
func find(held *image.Held, dir string) (string, error) {
	const next = "name the project's directory, as in: ws import IMAGE /testbed"
	if dir == "" {
		return "", fault.New(fault.Usage, "the image has no WORKDIR").Next(next)
	}
	resolved, exists := held.Dir(dir)
	if exists && resolved == "/" {
		return "", fault.New(fault.Usage, "%s is the whole of the image", text.Path(dir)).Next(next)
	}
	if exists {
		return held.Root + resolved, nil
	}
	if parent, hasParent := held.Dir(path.Dir(path.Clean(dir))); hasParent {
		if target, err := os.Readlink(path.Join(held.Root, parent, path.Base(dir))); err == nil {
			return "", fault.New(fault.Usage, "%s is a link to %s, which is no directory of the image",
				text.Path(dir), text.Path(target)).Next(next)
		}
	}
	return "", fault.New(fault.Usage, "the image has no directory %s", text.Path(dir)).Next(next)
}

// moveUp moves the entries of the stage into its parent. If one can't be moved, it moves the others back.
func moveUp(stage string) error {
	root := fsx.Parent(stage)
	entries, err := fsx.List(stage)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		err := move(entry, stage, root)
		if err == nil {
			continue
		}
		for _, moved := range entries[:i] {
			err = errors.Join(err, move(moved, root, stage))
		}
		return err
	}
	return fsx.Sync(fsx.Disk, root)
}

// move moves an entry from one directory to another, and replaces nothing.
func move(entry fsx.Child, from, to string) error {
	from, to = from+"/"+entry.Name, to+"/"+entry.Name
	err := fsx.Disk.Rename(from, to, fsx.NoReplace)
	if errors.Is(err, unix.EINVAL) && !fsx.Probe(to).Exists() { // NFS lacks the flag
		return fsx.Disk.Rename(from, to, 0)
	}
	return err
}

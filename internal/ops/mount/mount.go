//go:build linux

package mount

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project"
)

// Start mounts a workspace, unless it is mounted already, and returns the directory in which its files appear. dir is
// the directory that the user asked for, or "" to let ws choose.
func Start(ctx context.Context, w project.Workspace, dir string) (mounted string, err error) {
	p := w.Project
	if p.Store.Removed() {
		return "", fault.New(fault.Usage, "%s is no longer there", text.Path(p.Root)).
			Next("move it back, or name another")
	}
	if err := checkWorktreeSetting(ctx, p.Repo()); err != nil {
		return "", err
	}
	if dir != "" {
		dir = p.Absolute(dir)
		dir = filepath.Join(project.Resolve(fsx.Parent(dir)), fsx.Base(dir))
	}
	err = exclusively(ctx, w, func() (err error) {
		mounted, err = start(ctx, w, dir)
		return err
	})
	return mounted, err
}

// exclusively keeps two commands from mounting or unmounting one workspace at once.
func exclusively(ctx context.Context, w project.Workspace, do func() error) error {
	return w.Project.Store.LockWorkspace(ctx, ".mount-"+w.Name, do)
}

func start(ctx context.Context, w project.Workspace, dir string) (string, error) {
	file := w.Project.Store.MountFile(w.Name)
	last := readPlace(file)
	if fsx.Held(file) && isMounted(string(last.Point)) && !isDying(last.Server) {
		if dir != "" && dir != last.dir() {
			return "", fault.New(fault.Usage, "workspace %q is mounted at %s already", w.Name, text.Path(last.dir())).
				Next("use that, or first run: ws unmount%s", w.Flag())
		}
		if last.Link != "" && !fsx.Probe(last.dir()).Exists() {
			return last.dir(), os.Symlink(string(last.Point), last.dir()) // the user has deleted the link
		}
		return last.dir(), nil
	}
	if err := Check(); err != nil {
		return "", err
	}
	if err := stop(ctx, file); err != nil {
		return "", err
	}
	chosen, err := choosePlace(w, dir)
	if err != nil {
		return "", err
	}
	// A mount may be left at this point with no mount file, if the state directory was deleted.
	err = place{Point: chosen.Point}.clear()
	if err == nil {
		err = chosen.write(file)
	}
	if err == nil {
		err = chosen.prepare()
	}
	if err == nil {
		err = launch(w)
	}
	if err != nil {
		return "", errors.Join(err, stop(context.WithoutCancel(ctx), file))
	}
	return chosen.dir(), nil
}

// launch starts the server, and returns when it is serving.
func launch(w project.Workspace) error {
	p := w.Project
	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{serverName, p.Root, w.Name},
		Env:  append(slices.Clip(p.Env), "WS_HOME="+p.Store.State),
	}
	fsx.Detach(cmd)
	// The server writes either ready or the reason for its failure to stderr, and then closes the pipe.
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	said, err := io.ReadAll(stderr)
	go func() { _ = cmd.Wait() }()
	if err == nil && !strings.HasSuffix(string(said), ready) {
		why := cmp.Or(strings.TrimSpace(string(said)), "its process ended")
		return fault.New(fault.Failed, "workspace %q could not be mounted: %s", w.Name, why).
			Next("docs/editors.md says what a mount needs")
	}
	return err
}

// Stop unmounts a workspace, and returns the directory at which it was mounted, or "" if it was not mounted.
func Stop(ctx context.Context, w project.Workspace) (dir string, _ error) {
	file := w.Project.Store.MountFile(w.Name)
	if !fsx.Probe(file).Exists() {
		return "", nil
	}
	err := exclusively(ctx, w, func() error {
		dir = readPlace(file).dir()
		return stop(ctx, file)
	})
	return dir, err
}

// stop ends the server that holds the lock on a mount file, if there is one. It then removes the mount, the link and
// the file.
func stop(ctx context.Context, file string) error {
	if !fsx.Probe(file).Exists() {
		return nil
	}
	last := readPlace(file)
	lock, err := fsx.OpenLock(file)
	if err != nil {
		return err
	}
	if !lock.Try() && last.Server > 0 {
		// If the server has just ended, the wait below is short. A suspended server must be continued, so that it can
		// save its files.
		_ = syscall.Kill(last.Server, syscall.SIGTERM)
		_ = syscall.Kill(last.Server, syscall.SIGCONT)
	}
	const patience = 30 * time.Second
	began := time.Now()
	err = lock.Wait(ctx, fsx.Exclusive, func() error {
		if isDying(last.Server) {
			return errDying
		}
		if time.Since(began) < patience {
			return nil
		}
		return fault.New(fault.Running, "the mount (process %d) is still saving files", last.Server).
			Next("let the other ws commands in this workspace finish, and run ws unmount again")
	})
	switch err {
	case nil:
		defer lock.Release()
	case errDying:
		abort(string(last.Point))
	default:
		return err
	}
	if last.Point != "" {
		if err := last.clear(); err != nil {
			return err
		}
	}
	_ = fsx.Disk.Remove(socketFile(file)) // only a server that has died leaves it
	return fsx.Disk.Remove(file)
}

var errDying = errors.New("the server has been killed")

// isDying reports whether a server has been killed, and has not ended yet. A thread that is sending a correction can be
// waiting in the kernel for a request which the killed server will never answer. The server then stays a zombie, and
// keeps its lock, until the FUSE connection is aborted.
func isDying(server int) bool {
	p, _ := proc.Read(server)
	return p.State == proc.Zombie
}

// readPlace reads a mount file. It returns the zero place if the file is missing or incomplete, which can happen only
// once the mount is gone.
func readPlace(file string) (p place) {
	data, _ := fsx.ReadFile(fsx.Disk, file)
	if json.Unmarshal(data, &p) != nil {
		return place{}
	}
	return p
}

func (p place) write(file string) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := fsx.MkdirAll(fsx.Disk, fsx.Parent(file)); err != nil {
		return err
	}
	return fsx.WriteFile(fsx.Disk, file, data, false)
}

// Around returns the workspace in whose mount a project's directory is, with the real directory that p.Dir stands for.
func Around(p *project.Project) (_ project.Workspace, isInMount bool) {
	if !p.IsInMount() {
		return project.Workspace{}, false
	}
	all, _ := p.All() // then none is found
	for _, real := range all {
		names, _ := fsx.Disk.ReadDir(real.Store.MountFile("")) // most projects have no mount
		for _, name := range names {
			if point := string(readPlace(real.Store.MountFile(name)).Point); point != "" && fsx.Within(p.Dir, point) {
				real.Dir = fsx.Moved(p.Dir, point, real.Root)
				return project.Workspace{Project: real, Name: name}, true
			}
		}
	}
	return project.Workspace{}, false
}

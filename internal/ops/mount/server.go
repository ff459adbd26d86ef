//go:build linux

package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/ops/union"
	"github.com/ws/ws/internal/state/project"
)

const (
	serverName = "ws-mount"
	ready      = "ready\n" // the last thing that a server prints if it has started
)

// Serve turns this process into a mount's server, or into a server's herald, if it was launched as one, and then never
// returns. In any other process it returns at once.
func Serve() {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[0] == serverName:
		err = runServer(os.Args[1], os.Args[2])
	case len(os.Args) == 2 && os.Args[0] == heraldName:
		err = raiseEvents(os.Args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runServer(root, name string) error {
	stopped, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	p, err := project.Open(project.Options{Dir: root, Project: root})
	if err != nil {
		return err
	}
	file := p.Store.MountFile(name)
	lock, err := fsx.OpenLock(file) // the lock is held until the process ends
	if err != nil {
		return err
	}
	if !lock.Try() {
		return errors.New("another process is serving it")
	}
	where := readPlace(file)
	where.Server = os.Getpid()
	if err := where.write(file); err != nil {
		return err
	}
	listener, err := socket.Listen(socketFile(file))
	if err != nil {
		return err
	}
	tree, err := union.Open(context.Background(), project.Workspace{Project: p, Name: name})
	if err != nil {
		return err
	}
	f := newFilesystem(tree, string(where.Point))
	server, err := f.mount()
	if err != nil {
		tree.Close()
		return err
	}
	go func() {
		server.Wait() // someone else has unmounted it
		stop()
	}()
	go f.answerAwaits(listener)
	go f.announcer.run()
	err = sayReady()
	if err == nil {
		f.tickUntilStopped(stopped, lock)
	}
	listener.Close()
	_ = fsx.Disk.Remove(socketFile(file)) // a socket that stays refuses connections
	return errors.Join(err, where.clear(), f.shutDown())
}

func (f *filesystem) mount() (*fuse.Server, error) {
	never := time.Duration(0) // each answer says how long it holds
	options := &fs.Options{
		EntryTimeout:    &never,
		AttrTimeout:     &never,
		NullPermissions: true,
		RootStableAttr:  &fs.StableAttr{Ino: ownInodes},
		MountOptions: fuse.MountOptions{
			FsName:             "ws",
			Name:               "ws",
			Options:            []string{"default_permissions"},
			DisableXAttrs:      true,
			DisableReadDirPlus: true, // it would make a node for every name that is only listed
			ExtraCapabilities:  fuse.CAP_ATOMIC_O_TRUNC,
		},
	}
	server, err := fuse.NewServer(rawServer{fs.NewNodeFS(f.root, options), f}, f.point, &options.MountOptions)
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server, server.WaitMount()
}

// sayReady tells Start that the mount works, and closes the pipe that Start is reading.
func sayReady() error {
	fmt.Fprint(os.Stderr, ready)
	return unix.Dup3(unix.Stdout, unix.Stderr, 0) // stdout is /dev/null
}

// tickUntilStopped keeps the tree and the kernel up to date. It returns when ctx ends, or when the mount file has been
// deleted along with the state.
func (f *filesystem) tickUntilStopped(ctx context.Context, lock *fsx.Lock) {
	ticker := time.NewTicker(union.Freshness)
	defer ticker.Stop()
	var slow sweep
	tick := func() {
		if f.tree.Tick() != nil {
			f.root.forgetAll()
		}
		slow.advance(f)
	}
	for {
		var prepare func()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			prepare = tick
		case <-f.tree.Wake():
		case <-f.wake:
		}
		if lock.Deleted() {
			return
		}
		began := time.Now()
		f.settle(prepare)
		// A task that writes all the time must not keep the server busy.
		time.Sleep(min(time.Millisecond+4*time.Since(began), union.Freshness/4))
	}
}

// shutDown saves the files that are still open. It never releases its locks, so that no request is served afterwards,
// and the process does not end while a correction waits in the kernel for such a request.
func (f *filesystem) shutDown() (err error) {
	f.settling.Lock()
	f.mu.Lock()
	for n := range f.drafts {
		err = errors.Join(err, n.save())
	}
	f.tree.Close()
	return err
}

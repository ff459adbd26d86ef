//go:build linux

package mount

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/state/project"
)

// A mount's server hears of a change to its workspace only a moment later, and until then the kernel answers from its
// cache. That is too late for "ws discard; ls MOUNT". So a command that has changed files connects to the server's
// socket before it returns, and the server closes the connection once the mount is up to date.

// longestAwait bounds the wait for a server that is suspended, or whose save is waiting for another command.
const longestAwait = 10 * time.Second

// socketFile returns the path of the socket that goes with a mount file. No workspace's name begins with a dot.
func socketFile(mountFile string) string { return fsx.Parent(mountFile) + "/." + fsx.Base(mountFile) }

// Await returns once the workspace's mount, if it has one, shows the files as they are now. The caller must hold none
// of the project's locks, which the server may need.
func Await(w project.Workspace) {
	server, err := socket.Dial(socketFile(w.Project.Store.MountFile(w.Name)))
	if err != nil {
		return // there is no server
	}
	defer server.Close()
	_ = server.SetReadDeadline(time.Now().Add(longestAwait)) // if the server has gone, reading says so
	if _, err := server.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		const notice = "the mount of workspace %q is busy or suspended, and does not show the latest changes yet"
		w.Project.Notify(fmt.Sprintf(notice, w.Name))
	}
}

// AwaitAll is Await for all of a project's workspaces. It is for a command that changes the real files, or that chooses
// the workspace itself.
func AwaitAll(p *project.Project) {
	names, _ := fsx.Disk.ReadDir(p.Store.MountFile("")) // most projects have no mount
	for _, name := range names {
		if !strings.HasPrefix(name, ".") {
			Await(project.Workspace{Project: p, Name: name})
		}
	}
}

// answerAwaits serves the callers of Await until the listener is closed.
func (f *filesystem) answerAwaits(listener net.Listener) {
	for {
		caller, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // for example, the server is out of descriptors
			continue
		}
		f.settle(func() {
			if f.tree.Reload() != nil {
				f.root.forgetAll()
			}
		})
		caller.Close()
	}
}

package follow

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/state/project"
)

// The follower passes the user's changes on with some delay. A ws that is about to join the run, or to make a
// checkpoint, can't accept that: its command would see old files, and only the follower knows what those files held
// before. So that ws connects to the follower's socket. The follower closes the connection once every change so far has
// been passed on, or has been found to have to wait.

// longestFlush bounds the wait in Flush. Without an answer, the changes arrive later, as they would have anyway.
const longestFlush = 2 * time.Second

// Reach says where a flush makes the follower look for changes.
type Reach byte

const (
	// Watched covers the directories that have inotify watches. Of an ignored directory, that is only the top.
	Watched Reach = 'w'
	// Everywhere covers the whole project. It can cost a stat for each file of each installed package.
	Everywhere Reach = 'e'
)

// flushRequest is the connection of a ws that waits in Flush. The zero value stands for no request.
type flushRequest struct {
	net.Conn
	reach Reach
}

// Flush returns once the run's follower has passed on all the changes that it can, or at once if there is no follower.
// The caller must not hold the workspace lock, which the follower needs.
func Flush(ctx context.Context, w project.Workspace, reach Reach) {
	follower, err := socket.Dial(w.Folder().FlushSocket())
	if err != nil {
		return
	}
	defer follower.Close()
	_, _ = follower.Write([]byte{byte(reach)}) // if the follower has gone, reading says so
	for began := time.Now(); time.Since(began) < longestFlush && ctx.Err() == nil; {
		_ = follower.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, err := follower.Read(make([]byte, 1))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if pid := w.Folder().SuspendedHolder(); pid != 0 {
			const notice = "ws (process %d) is suspended, so the running task may lack your latest changes"
			w.Project.Notify(fmt.Sprintf(notice, pid))
			return
		}
	}
	if ctx.Err() == nil {
		w.Project.Notify("your latest changes have not reached the running task yet")
	}
}

// acceptFlushes sends each request on the follower's socket to flushes, until ctx ends. It then closes the socket.
func acceptFlushes(ctx context.Context, listener net.Listener, flushes chan<- flushRequest) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		reach := make([]byte, 1)
		_ = client.SetReadDeadline(time.Now().Add(longestFlush))
		_, _ = client.Read(reach) // a failed read counts as Watched
		select {
		case flushes <- flushRequest{client, Reach(reach[0])}:
		case <-ctx.Done():
			client.Close()
		}
	}
}

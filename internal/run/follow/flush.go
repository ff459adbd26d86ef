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

// The follower takes its time over the user's changes. A ws that is about to join the run, or to make a
// checkpoint of it, can't do without them: its command would see old files, and only the follower
// knows what those held before. So it connects to the follower's socket, which is closed on it
// once all changes so far have been passed on, or found to have to wait.

// longestHurry bounds that wait. Without an answer, the changes arrive later, as they would have.
const longestFlush = 2 * time.Second

// Reach is where a hurried follower looks for changes.
type Reach byte

const (
	// Watched is the directories that have watches. Of an ignored directory that is only the top.
	Watched Reach = 'w'
	// Everywhere is all of the project. It can cost a stat for each installed package's file.
	Everywhere Reach = 'e'
)

// flush is a ws that waits for the follower. The zero hurry is none.
type flushRequest struct {
	net.Conn
	reach Reach
}

// Flush returns once the follower has passed on what it can, or at once if there is none.
// The caller must not have the workspace's turn.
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

// acceptHurries hands over each ws that connects, until ctx ends.
func acceptFlushes(ctx context.Context, w project.Workspace, flushes chan<- flushRequest) {
	listener, err := socket.Listen(w.Folder().FlushSocket())
	if err != nil {
		return // the changes arrive all the same, if later
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		reach := make([]byte, 1)
		_ = client.SetReadDeadline(time.Now().Add(longestFlush))
		_, _ = client.Read(reach) // then only the watches count
		select {
		case flushes <- flushRequest{client, Reach(reach[0])}:
		case <-ctx.Done():
			client.Close()
		}
	}
}

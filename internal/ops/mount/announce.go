//go:build linux

package mount

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// FUSE gives a server no way to raise inotify events in a directory: the kernel raises them only for calls that are
// made on the mount. So when a file has changed from outside, a helper process, the herald, makes the call that would
// have caused that change. The server answers as if the call had worked, and changes nothing:
//
//	the file was    the herald calls           the server
//	modified        utimensat                  ignores the new time
//	created         mknod, mkdir or symlink    says that the name is free, and then returns the existing file
//	deleted         unlink or rmdir            makes up a node, a ghost, for the herald to delete
//
// The herald is a process of its own because the server can't safely make calls on its own mount: if the server were
// killed during such a call, the call would wait for ever for the server's answer.

const (
	mostEvents   = 20_000      // events beyond this many are dropped, as inotify itself would drop them
	heraldLinger = time.Second // how long a herald waits for another event
)

type eventKind int

const (
	modified eventKind = iota
	created
	deleted
)

// event is a change that watchers are to hear of. The exported fields are what the herald is sent.
type event struct {
	slot
	Kind eventKind
	Path text.Raw // in the mount, starting with a slash
	Mode fsx.Mode
}

// announcer passes events to the herald. The filesystem's lock guards its fields.
type announcer struct {
	fs      *filesystem
	queue   chan event
	noted   []event      // the events whose corrections have not been sent yet
	pending map[slot]int // the number of events for each name that have been noted, and not raised yet
	current *event       // the event that the herald is raising
	thread  uint32       // the herald's thread, which is how FUSE names a caller
}

func newAnnouncer(f *filesystem) *announcer {
	return &announcer{fs: f, queue: make(chan event, mostEvents), pending: map[slot]int{}}
}

// note adds the event, if any, for the change of a name in dir from one version to another.
func (a *announcer) note(dir *node, name string, was, is version) {
	e := event{slot: slot{dir, name}, Mode: is.mode}
	switch {
	case !is.mode.Exists():
		e.Kind = deleted
		e.Mode = was.mode
	case was.mode.Type() != is.mode.Type():
		e.Kind = created
	case was.mode != is.mode || !is.mode.IsDir() && (was.size != is.size || was.mtime != is.mtime):
		e.Kind = modified
	default:
		return // the same file comes from another layer now
	}
	if len(a.noted)+len(a.queue) < mostEvents {
		a.noted = append(a.noted, e)
		a.pending[e.slot]++
	}
}

func (a *announcer) isPending(s slot) bool { return a.pending[s] > 0 }

func (a *announcer) takeNoted() []event {
	noted := a.noted
	a.noted = nil
	return noted
}

// announce has events raised in the background. The kernel must have forgotten the old versions of the events' files,
// so that a watcher that wakes finds the new versions.
func (a *announcer) announce(events []event) {
	for _, e := range events {
		select {
		case a.queue <- e:
		default:
			a.fs.locked(func() error { return a.finish(e) })
		}
	}
}

// run raises the events of the queue, and never returns. A herald runs only while there are events.
func (a *announcer) run() {
	for {
		first := <-a.queue
		h, err := startHerald(a.fs.point)
		if err != nil {
			a.fs.locked(func() error { return a.finish(first) })
			continue
		}
		for err = a.raise(h, first); err == nil; {
			select {
			case e := <-a.queue:
				err = a.raise(h, e)
			case <-time.After(heraldLinger):
				err = io.EOF
			}
		}
		h.stop()
	}
}

func (a *announcer) raise(h *herald, e event) (err error) {
	if a.fs.locked(func() error { return a.begin(&e, h.thread) }) == 0 {
		err = h.raise(e)
	}
	a.fs.locked(func() error { return a.finish(e) })
	return err
}

// begin makes e the event that the herald, on the given thread, is raising. It fails if the event's directory has gone.
func (a *announcer) begin(e *event, thread uint32) error {
	dir, err := e.dir.path()
	if err != nil {
		return err
	}
	if st, _ := a.fs.tree.Peek(dir); !st.IsDir() {
		return syscall.ENOENT
	}
	e.Path = text.Raw("/" + e.name)
	if !e.dir.IsRoot() {
		e.Path = text.Raw("/"+e.dir.Path(nil)) + e.Path
	}
	a.current = e
	a.thread = thread
	return nil
}

// finish forgets an event that has been raised or dropped. It returns nil, to suit filesystem.locked.
func (a *announcer) finish(e event) error {
	a.current = nil
	a.pending[e.slot]--
	if a.pending[e.slot] == 0 {
		delete(a.pending, e.slot)
	}
	return nil
}

// isHerald reports whether a request comes from the herald. Such a request must change nothing.
func (a *announcer) isHerald(ctx context.Context) bool {
	caller, known := fuse.FromContext(ctx)
	return known && a.current != nil && caller.Pid == a.thread
}

// pretend answers the herald's lookup of a name in dir as it would have been answered before the current event.
// isHandled is false if the true answer will do.
func (a *announcer) pretend(
	ctx context.Context, dir *node, name string, out *fuse.EntryOut,
) (_ *fs.Inode, isHandled bool, _ error) {
	if !a.isHerald(ctx) || a.current.slot != (slot{dir, name}) || a.current.Kind == modified {
		return nil, false, nil
	}
	path, err := dir.pathOf(name)
	if err != nil {
		return nil, true, err
	}
	st, err := a.fs.tree.Peek(path)
	isCreated := a.current.Kind == created
	switch {
	case err != nil || st.Exists() != isCreated || a.fs.hasDraftWithin(path):
		return nil, false, nil // the file has changed again, or a program needs its node to save it
	case isCreated:
		return nil, true, syscall.ENOENT
	}
	was := fsx.Stat{Mode: a.current.Mode}
	ghost := nodeOf(dir.GetChild(name))
	if ghost == nil || !ghost.isGhost || ghost.Mode() != uint32(was.Type()) {
		ghost = dir.newChild(ctx, was)
		ghost.isGhost = true
	}
	describe(was, &out.Attr)
	return &ghost.Inode, true, nil
}

// herald is a running helper process; see raiseEvents.
type herald struct {
	cmd     *exec.Cmd
	events  io.WriteCloser
	answers *json.Decoder
	thread  uint32
}

func startHerald(point string) (*herald, error) {
	h := &herald{cmd: &exec.Cmd{Path: "/proc/self/exe", Args: []string{heraldName, point}, Env: os.Environ()}}
	events, err := h.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := h.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := h.cmd.Start(); err != nil {
		return nil, err
	}
	h.events = events
	h.answers = json.NewDecoder(answers)
	if err := h.answers.Decode(&h.thread); err != nil {
		h.stop()
		return nil, err
	}
	return h, nil
}

// raise returns once the herald has made its call for e, or has ended.
func (h *herald) raise(e event) error {
	if err := json.NewEncoder(h.events).Encode(e); err != nil {
		return err
	}
	return h.answers.Decode(new(uint32))
}

func (h *herald) stop() {
	h.events.Close()
	_ = h.cmd.Wait() // it has nothing to report
}

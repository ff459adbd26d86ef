//go:build unix

package sandboxtest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/testing/testenv"
)

// world is a sandbox over a directory of the test's own, which holds:
//
//	source/          writable; commands find it at the path in work
//	other            to be read and not written
//	secret, secrets/ covered
type world struct {
	t       *testing.T
	runtime sandbox.Runtime
	box     sandbox.Sandbox
	dir     string
	work    string // where commands find source
	null    *os.File
}

func newWorld(t *testing.T, runtime sandbox.Runtime) *world {
	w := &world{t: t, runtime: runtime, dir: testenv.Dir(t, "/var/tmp")}
	for _, name := range []string{"source", "target", "secrets", "run"} {
		w.must(os.Mkdir(w.dir+"/"+name, 0o755))
	}
	for name, content := range map[string]string{"other": "real", "secret": "private", "secrets/key": "private"} {
		w.must(os.WriteFile(w.dir+"/"+name, []byte(content), 0o644))
	}
	w.work = w.dir + "/source"
	if runtime.Mounts() {
		w.work = w.dir + "/target"
	}
	var err error
	w.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	w.must(err)
	t.Cleanup(func() { w.null.Close() })
	w.setUp()
	return w
}

func (w *world) setUp() {
	lock, err := fsx.OpenLock(w.dir + "/lock")
	w.must(err)
	defer lock.Close() // from here on, it is for the sandbox to hold
	w.must(lock.Share())
	w.box, err = w.runtime.Launch(sandbox.Options{OwnNetwork: w.runtime.Mounts()})
	w.must(err)
	w.t.Cleanup(w.box.Close)
	spec := sandbox.Spec{Offline: true, Mounts: []sandbox.Mount{
		{Kind: sandbox.Cover, Path: w.dir + "/secret"},
		{Kind: sandbox.Cover, Path: w.dir + "/secrets"},
		{Kind: sandbox.Bind, Path: w.dir + "/target", Source: w.dir + "/source"},
	}}
	_, err = w.box.Setup(spec, w.control(), lock.Fd, func() {})
	w.must(err)
}

func (w *world) control() string { return w.dir + "/run/control" }

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) attach() sandbox.Sandbox {
	box, err := w.runtime.Attach(w.control())
	w.must(err)
	w.t.Cleanup(box.Close)
	return box
}

// command is a script that is running.
type command struct {
	world  *world
	input  *os.File
	output *bufio.Reader

	done   chan struct{}
	result sandbox.Result
	err    error
}

// start runs a script. Its arguments are its working directory, and the world's.
func (w *world) start(ctx context.Context, box sandbox.Sandbox, script string, timeout time.Duration) *command {
	stdin, input, err := os.Pipe()
	w.must(err)
	output, stdout, err := os.Pipe()
	w.must(err)
	w.t.Cleanup(func() {
		input.Close()
		output.Close()
	})
	w.must(syscall.SetNonblock(int(stdin.Fd()), false)) // as programs expect
	w.must(output.SetReadDeadline(time.Now().Add(time.Minute)))
	c := &command{world: w, input: input, output: bufio.NewReader(output), done: make(chan struct{})}
	asked := sandbox.Command{
		Argv:    []string{"sh", "-ec", script, "sh", w.work, w.dir},
		Env:     []string{"PATH=/usr/bin:/bin", "GREETING=world"},
		Dir:     w.work,
		Timeout: timeout,
	}
	go func() {
		defer close(c.done)
		c.result, c.err = box.Run(ctx, asked, [3]*os.File{stdin, stdout, w.null}, func(sandbox.Listeners) {})
		stdin.Close()
		stdout.Close()
	}()
	return c
}

func (c *command) say(line string) {
	_, err := fmt.Fprintln(c.input, line)
	c.world.must(err)
}

func (c *command) hear() string {
	line, err := c.output.ReadString('\n')
	c.world.must(err)
	return strings.TrimSuffix(line, "\n")
}

func (c *command) wait() sandbox.Result {
	<-c.done
	c.world.must(c.err)
	return c.result
}

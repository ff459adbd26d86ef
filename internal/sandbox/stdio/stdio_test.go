package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func open(t *testing.T, stdin io.Reader, stdout io.Writer) *Streams {
	t.Helper()
	s, err := Open(stdin, stdout, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// stalling takes its first write only after the pipe's deadline has passed.
type stalling struct {
	got   bytes.Buffer
	stall func()
}

func (w *stalling) Write(p []byte) (int, error) {
	if w.got.Len() == 0 {
		w.stall()
	}
	return w.got.Write(p)
}

func TestAStalledWriterGetsAllTheOutput(t *testing.T) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	defer theirs.Close() // open to the end, as by a process that outlives the command
	theirs.WriteString("first ")
	to := &stalling{stall: func() {
		theirs.WriteString("second")
		ours.SetReadDeadline(time.Now())
	}}
	if err := drain(to, ours); err != nil || to.got.String() != "first second" {
		t.Errorf("got %q, %v", &to.got, err)
	}
}

func TestAnIdleReaderIsHandedOn(t *testing.T) {
	idle, typist := io.Pipe()
	count := func() (descriptors, goroutines int) {
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open), runtime.NumGoroutine()
	}
	open(t, idle, nil).Close()
	descriptors, goroutines := count()
	const runs = 50
	for range runs {
		open(t, idle, nil).Close()
	}
	if d, g := count(); d > descriptors || g > goroutines+runs/2 {
		t.Errorf("%d descriptors became %d, and %d goroutines %d", descriptors, d, goroutines, g)
	}

	io.WriteString(typist, "typed between commands")
	typist.Close()
	s := open(t, idle, nil)
	defer s.Close()
	if got, err := io.ReadAll(s.Files[0]); string(got) != "typed between commands" {
		t.Errorf("the next command read %q, %v", got, err)
	}
}

func TestFailuresAreReported(t *testing.T) {
	broken := errors.New("broken")
	reader, writer := io.Pipe()
	reader.CloseWithError(broken)
	s := open(t, io.MultiReader(strings.NewReader("some"), iotest.ErrReader(broken)), writer)
	io.Copy(s.Files[1], s.Files[0])
	s.Close()
	if !errors.Is(s.InputError(), broken) || !errors.Is(s.OutputError(), broken) {
		t.Errorf("got %v and %v", s.InputError(), s.OutputError())
	}
}

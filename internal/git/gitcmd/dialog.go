package gitcmd

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os/exec"
	"sync"
)

// Dialog is a git that stays running and answers one question after another, as git cat-file --batch does. Git starts
// at the first question. A Dialog is safe for concurrent use.
type Dialog struct {
	mu  sync.Mutex
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
	err error // once a question has failed, the answers may be out of step, so all later questions fail too
}

// Dialog returns a Dialog with git and its arguments. The caller closes the Dialog.
func (g Git) Dialog(ctx context.Context, args ...string) *Dialog {
	return &Dialog{cmd: g.command(ctx, args...)}
}

// Ask sends one question, and calls read, which must take exactly git's answer from the reader.
func (d *Dialog) Ask(question string, read func(*bufio.Reader) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil && d.in == nil {
		d.err = d.start()
	}
	if d.err == nil {
		_, d.err = io.WriteString(d.in, question)
	}
	if d.err == nil {
		d.err = read(d.out)
	}
	return d.err
}

func (d *Dialog) start() error {
	in, inErr := d.cmd.StdinPipe()
	out, outErr := d.cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return err
	}
	d.in = in
	d.out = bufio.NewReader(out)
	return d.cmd.Start()
}

// Close ends git. No question may be under way.
func (d *Dialog) Close() {
	if d.cmd.Process != nil {
		_ = d.cmd.Process.Kill() // git only reads, and may be in the middle of an answer
		_ = d.cmd.Wait()
	}
}

//go:build linux

package native

import (
	"io"
	"os"
	"time"

	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// pumpInput copies between two descriptors, and closes both: that tells the command that its input has ended.
func pumpInput(to, from int) {
	writer, reader := os.NewFile(uintptr(to), "pipe"), os.NewFile(uintptr(from), "input")
	_, _ = io.Copy(writer, reader)
	writer.Close()
	reader.Close()
}

// outputPump copies a command's output from a pipe to the client's stream.
type outputPump struct {
	pipe *os.File
	done chan struct{}
}

// startOutputPump takes over both descriptors. If the stream can't be written, closing the pipe tells the command.
func startOutputPump(stream, pipe int) *outputPump {
	_ = unix.SetNonblock(pipe, true) // so that a deadline can interrupt a read
	p := &outputPump{pipe: os.NewFile(uintptr(pipe), "pipe"), done: make(chan struct{})}
	go func() {
		output := os.NewFile(uintptr(stream), "output")
		if _, err := io.Copy(struct{ io.Writer }{output}, struct{ io.Reader }{p.pipe}); os.IsTimeout(err) {
			left, _ := unix.IoctlGetInt(pipe, unix.TIOCINQ) // it is a pipe
			_, _ = io.CopyN(output, rawfd.Borrowed(pipe), int64(left))
		}
		output.Close()
		p.pipe.Close()
		close(p.done)
	}()
	return p
}

// finish copies what is in the pipe by now. It does not wait for the pipe to be closed, since the command can have
// handed the pipe to a process of another command.
func (p *outputPump) finish() {
	_ = p.pipe.SetReadDeadline(time.Now()) // the pump may have ended
	<-p.done
}

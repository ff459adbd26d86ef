//go:build linux

package stdio

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// splice moves the unread part of a section of a file into a pipe, without copying it through this process. At any
// error it leaves the rest unread, for feed to copy or to report.
func splice(pipe *os.File, section *io.SectionReader) {
	outer, start, size := section.Outer()
	file, isFile := outer.(*os.File)
	raw, err := pipe.SyscallConn()
	if !isFile || err != nil {
		return
	}
	const piece = 1 << 20
	_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, piece) }) // for fewer wake-ups
	read, _ := section.Seek(0, io.SeekCurrent)
	offset, end := start+read, start+size
	_ = raw.Write(func(fd uintptr) (done bool) {
		for offset < end {
			moved, err := unix.Splice(int(file.Fd()), &offset, int(fd), nil, int(min(piece, end-offset)), 0)
			if err != nil || moved == 0 {
				return err != unix.EAGAIN
			}
		}
		return true
	})
	_, _ = section.Seek(offset-start, io.SeekStart)
}

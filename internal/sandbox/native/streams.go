//go:build linux

package native

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// guardStreams keeps the standard streams from being a way out of the sandbox. A descriptor still belongs to the host's
// writable mount, so a file that was given for reading could be opened again for writing through /proc. guardStreams
// replaces such a descriptor, in stdio, by the same file in the view or by a pipe. afterwards must be called when the
// command ends.
func (in *initProcess) guardStreams(stdio []int) (afterwards func(), _ error) {
	afterwards = func() {}
	for i, fd := range stdio {
		var st unix.Stat_t
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err := unix.Fstat(fd, &st); err != nil {
			return afterwards, err
		}
		mode := fsx.Mode(st.Mode)
		if mode.IsDir() {
			return afterwards, errors.New("a standard stream is a directory, which would lead out of the sandbox")
		}
		namedFileToRead := mode.IsRegular() && st.Nlink != 0 && flags&unix.O_ACCMODE == unix.O_RDONLY
		if !in.namespaces || !namedFileToRead {
			continue
		}
		if inView, ok := reopen(fd, st); ok {
			stdio[i], _ = unix.FcntlInt(uintptr(inView), unix.F_DUPFD_CLOEXEC, 0)
			earlier := afterwards
			afterwards = func() {
				earlier()
				copyOffset(fd, inView)
				rawfd.Close(fd, inView)
			}
			continue
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return afterwards, err
		}
		stdio[i] = pipe[0]
		go func() {
			_, _ = io.Copy(rawfd.Borrowed(pipe[1]), rawfd.Borrowed(fd)) // the command need not read it all
			rawfd.Close(fd, pipe[1])
		}()
	}
	return afterwards, nil
}

// reopen opens the file of fd again through the view, at the same offset, if the view shows that very file.
func reopen(fd int, want unix.Stat_t) (int, bool) {
	path, err := os.Readlink(fsx.FdPath(fd))
	st := fsx.Probe(path)
	sameFile := st.IsRegular() && st.Ino == want.Ino && st.Ctime == want.Ctim.Nano()
	if err != nil || !sameFile {
		return -1, false
	}
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	inView, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err == nil {
		copyOffset(inView, fd)
	}
	return inView, err == nil
}

func copyOffset(to, from int) {
	if offset, err := unix.Seek(from, 0, io.SeekCurrent); err == nil {
		_, _ = unix.Seek(to, offset, io.SeekStart)
	}
}

// nameTerminal gives the first terminal among a command's streams a name in /dev, until unname is called. A terminal
// that can't be named works all the same. Without namespaces, and under gVisor, the command doesn't see this /dev.
func (in *initProcess) nameTerminal(stdio []int) (unname func()) {
	at := slices.IndexFunc(stdio, term.IsTerminal)
	if at >= 0 && in.namespaces && in.Guest == nil {
		if remove, err := in.view.NameTerminal(stdio[at]); err == nil {
			return remove
		}
	}
	return func() {}
}

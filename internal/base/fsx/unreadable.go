//go:build linux

package fsx

import (
	"encoding/binary"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A task may leave files that their owner can't read, such as a file with mode 000. Changing the mode in order to read
// such a file would alter what ws is describing. Inside a user namespace an owner can read any of their files, so ws
// starts a helper process in one, which opens the file and sends back the descriptor.

const (
	helperName = "ws-unlock"
	// A request is the flags to open with, in this many bytes, and then the path.
	flagsSize = 4
)

var helper struct {
	sync.Mutex
	available bool
	socket    *os.File
	private   []string
}

// ServeUnlock runs the helper that opens unreadable files, and never returns, if this process was started as that
// helper. Otherwise it returns at once. Only a program that has called ServeUnlock ever starts the helper.
func ServeUnlock() {
	if len(os.Args) == 0 || os.Args[0] != helperName {
		helper.available = true
		return
	}
	request := make([]byte, 128<<10)
	for {
		n, err := unix.Read(0, request)
		if err == unix.EINTR {
			continue
		}
		if n < flagsSize {
			os.Exit(0)
		}
		flags := int(binary.BigEndian.Uint32(request))
		fd, err := open(string(request[flagsSize:n]), flags)
		if errno, failed := err.(unix.Errno); failed {
			_, _ = unix.Write(0, []byte{byte(errno)})
			continue
		}
		_ = unix.Sendmsg(0, []byte{0}, unix.UnixRights(fd), nil, 0) // a lost peer ends the next read
		unix.Close(fd)
	}
}

// Private declares that only ws uses dir. On a machine where the helper can't run, an unreadable file beneath dir may
// then have its mode changed for the moment that it takes to open the file.
func Private(dir string) {
	helper.Lock()
	defer helper.Unlock()
	if !WithinAny(dir, helper.private) {
		helper.private = append(helper.private, dir)
	}
}

func openUnreadable(path string, flags int) (int, error) {
	helper.Lock()
	defer helper.Unlock()
	fd, err := askHelper(path, flags)
	if err == unix.EACCES && WithinAny(path, helper.private) {
		return openByChmod(path, flags)
	}
	return fd, err
}

func askHelper(path string, flags int) (int, error) {
	if helper.available && helper.socket == nil {
		helper.available = startHelper() == nil
	}
	if !helper.available {
		return -1, unix.EACCES
	}
	socket := int(helper.socket.Fd())
	request := append(binary.BigEndian.AppendUint32(nil, uint32(flags)), path...)
	if err := unix.Sendmsg(socket, request, nil, nil, unix.MSG_NOSIGNAL); err != nil {
		return -1, unix.EACCES
	}
	reply, fds, err := Receive(socket, make([]byte, 1))
	switch {
	case len(fds) == 1:
		return fds[0], nil
	case err != nil || len(reply) == 0 || reply[0] == 0:
		return -1, unix.EACCES
	}
	return -1, unix.Errno(reply[0])
}

func startHelper() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(pair[0]), helperName)
	theirs := os.NewFile(uintptr(pair[1]), helperName)
	defer theirs.Close()
	attr := &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{helperName}, Stdin: theirs, SysProcAttr: attr}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return err
	}
	go func() { _ = cmd.Wait() }()
	helper.socket = ours
	return nil
}

// openByChmod opens path while it and its parents in private directories are briefly made readable.
func openByChmod(path string, flags int) (int, error) {
	const readAndSearch = 0o500
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		part := path[:end]
		st := Probe(part)
		locked := st.Exists() && !st.IsLink() && st.Mode&readAndSearch != readAndSearch
		needsAccess := end < len(path) || flags&unix.O_PATH == 0
		if !locked || !needsAccess || !WithinAny(part, helper.private) {
			continue
		}
		if err := Disk.Chmod(part, st.Mode|readAndSearch); err == nil {
			defer Disk.Chmod(part, st.Mode)
		}
	}
	return open(path, flags)
}

// Receive reads one message from a Unix socket into buffer, and returns it with any descriptors that were sent along.
func Receive(socket int, buffer []byte) (data []byte, fds []int, err error) {
	const (
		maxFds = 253 // the kernel's SCM_MAX_FD
		fdSize = 4
	)
	control := make([]byte, unix.CmsgSpace(maxFds*fdSize))
	for {
		n, controlLen, _, _, err := unix.Recvmsg(socket, buffer, control, unix.MSG_CMSG_CLOEXEC)
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
			fds, err = unix.ParseUnixRights(&messages[0])
		}
		return buffer[:n], fds, err
	}
}

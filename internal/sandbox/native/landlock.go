//go:build linux

package native

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/mounts"
	"golang.org/x/sys/unix"
)

// Only the spawner's thread may be restricted. go-landlock could build the ruleset for that, but it would save little
// over these raw calls, and it brings in libcap/psx for restricting every thread.

const (
	accessConnect = 1 << 16 // to a named Unix socket
	accessRead    = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_READ_DIR
	accessWrite   = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	accessFirst   = 1<<13 - 1 // all that the first version knew
	accessOfFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | accessConnect
	scopes = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
)

const sharedMemory = "/dev/shm"

// errNoLandlock means that nothing could protect the real files.
var errNoLandlock = errors.New(
	"this kernel has neither user namespaces for this user nor Landlock with truncation control (Linux 6.2)")

func ruleset(access, scoped uint64) (int, bool) {
	attr := struct{ files, network, scoped uint64 }{files: access, scoped: scoped}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	return int(fd), errno == 0
}

func supported(access, scoped uint64) bool {
	fd, ok := ruleset(access, scoped)
	if ok {
		unix.Close(fd)
	}
	return ok
}

// Landlock reports what this kernel's Landlock can restrict: writing to files, including truncation; connecting to
// abstract Unix sockets; and connecting to Unix sockets that have a path.
func Landlock() (files, abstractSockets, namedSockets bool) {
	return supported(unix.LANDLOCK_ACCESS_FS_TRUNCATE, 0), supported(0, scopes), supported(accessConnect, 0)
}

// grant adds a rule that allows some kinds of access to path, and to everything beneath it.
func grant(rules int, path string, access uint64) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // what can't be opened stays forbidden
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil && !fsx.Mode(st.Mode).IsDir() {
		access &= accessOfFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(rules), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}

// landlock restricts the calling thread, and returns what this kernel leaves open.
func (in *initProcess) landlock() (gaps sandbox.Gaps, _ error) {
	files, abstract, named := Landlock()
	gaps = sandbox.Gaps{AbstractSockets: !abstract && !in.ownNetwork, NamedSockets: !named && !in.namespaces}
	if in.Guest != nil {
		// gVisor reaches none of the host's sockets, and rules for files would stop its mounts.
		gaps = sandbox.Gaps{}
		named = false
	}
	var access, scoped uint64
	if abstract {
		scoped = scopes
	}
	if named && (in.Strict || !in.namespaces) {
		access = accessConnect | unix.LANDLOCK_ACCESS_FS_REFER
	}
	if !in.namespaces {
		if !files {
			return gaps, errNoLandlock
		}
		access |= accessFirst | unix.LANDLOCK_ACCESS_FS_REFER | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if access|scoped == 0 {
		return gaps, nil
	}
	rules, ok := ruleset(access, scoped)
	if !ok {
		return gaps, errors.New("the kernel refused a Landlock ruleset")
	}
	defer unix.Close(rules)
	if !in.namespaces {
		in.grantHost(rules, access)
	} else if access != 0 {
		for _, path := range in.view.Writable() {
			grant(rules, path, access)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(rules), 0, 0); errno != 0 {
		return gaps, errno
	}
	return gaps, nil
}

// grantHost adds the rules that take the view's place in a sandbox without namespaces. Commands may read all but the
// Covers, and write only to the Binds, the usual devices, their outputs and shared memory.
func (in *initProcess) grantHost(rules int, all uint64) {
	var withheld []string
	for _, m := range in.Mounts {
		switch m.Kind {
		case sandbox.Cover:
			withheld = append(withheld, m.Path)
		case sandbox.Bind:
			grant(rules, m.Source, all)
		}
	}
	// Landlock can only allow, so allow all around what is withheld.
	var around func(dir string)
	around = func(dir string) {
		entries, _ := os.ReadDir(dir + "/")
		for _, entry := range entries {
			path := dir + "/" + entry.Name()
			switch {
			case slices.Contains(withheld, path) || entry.Type()&os.ModeSymlink != 0:
			case fsx.HoldsAny(path, withheld):
				around(path)
			default:
				grant(rules, path, accessRead)
			}
		}
	}
	around("")
	grant(rules, "/", unix.LANDLOCK_ACCESS_FS_READ_DIR)
	for _, name := range append([]string{"ptmx", "pts"}, mounts.Devices...) {
		grant(rules, "/dev/"+name, accessWrite)
	}
	for _, path := range in.Outputs {
		grant(rules, path, accessWrite)
	}
	// Semaphores can be nowhere else. Programs make plain files there, and no sockets.
	if in.grantsSharedMemory() {
		grant(rules, sharedMemory, accessWrite|unix.LANDLOCK_ACCESS_FS_MAKE_REG|unix.LANDLOCK_ACCESS_FS_REMOVE_FILE)
	}
}

// grantsSharedMemory reports whether commands may write to /dev/shm. They may not if it holds a Kept directory.
func (in *initProcess) grantsSharedMemory() bool {
	return !slices.ContainsFunc(in.Kept, func(dir string) bool { return fsx.Within(dir, sharedMemory) })
}

//go:build linux

package boot

import (
	"strconv"
	"syscall"
)

// A new user namespace has no ids until its parent maps some. Go can do that between fork and exec,
// but must then copy this process, whose every page is slow to write to afterwards. So where init can
// start without ids, it borrows our memory until its exec, as with vfork(2), and gets them while it boots.
// An init that is to be root can't: only an exec as root gives it all of root's capabilities.

// mapAtFork has Go map the ids between fork and exec, for an init that is to be root.
func mapAtFork(attr *syscall.SysProcAttr) {
	attr.UidMappings = identity("uid", syscall.Geteuid())
	attr.GidMappings = identity("gid", syscall.Getegid())
	if syscall.Geteuid() != 0 {
		attr.UidMappings[0].ContainerID = 0
		attr.GidMappings[0].ContainerID = 0
		return
	}
	state := Words("/proc/self/setgroups")
	attr.GidMappingsEnableSetgroups = len(state) == 1 && state[0] == "allow"
}

// identity maps the caller's id to itself. For root, it does so with every id of the caller's namespace.
func identity(kind string, own int) (mapping []syscall.SysProcIDMap) {
	if syscall.Geteuid() == 0 {
		for fields := Words("/proc/self/" + kind + "_map"); len(fields) >= 3; fields = fields[3:] {
			first, _ := strconv.Atoi(fields[0])
			size, _ := strconv.Atoi(fields[2])
			mapping = append(mapping, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	if len(mapping) == 0 {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	return mapping
}

// mapOwnIDs gives the caller's ids to an init that has started without any.
func mapOwnIDs(pid int) error {
	dir := "/proc/" + strconv.Itoa(pid)
	uid := strconv.Itoa(syscall.Geteuid())
	gid := strconv.Itoa(syscall.Getegid())
	if err := write(dir+"/uid_map", uid+" "+uid+" 1"); err != nil {
		return err
	}
	if err := write(dir+"/setgroups", "deny"); err != nil {
		return err
	}
	return write(dir+"/gid_map", gid+" "+gid+" 1")
}

func write(path, content string) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	_, err = syscall.Write(fd, []byte(content))
	return err
}

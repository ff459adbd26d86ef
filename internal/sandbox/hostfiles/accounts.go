// Package hostfiles finds the system's files that would not work inside a sandbox, and makes stand-ins to show in their
// place.
//
// A sandbox has none of the host's sockets, and only the user's own ids. So a user whose account comes from sssd or
// systemd has no name there, and ssh finds that root's files belong to nobody.
package hostfiles

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// StandIn is the content to show in place of the real file at Path.
type StandIn struct{ Path, Content string }

// Accounts returns stand-ins for /etc/passwd and /etc/group with the user's own line added, if the real file lacks that
// line and the system knows it from elsewhere. env is the environment in which to run getent.
func Accounts(env []string) (standIns []StandIn) {
	for database, id := range map[string]int{"passwd": os.Geteuid(), "group": os.Getegid()} {
		path, err := filepath.EvalSymlinks("/etc/" + database)
		if err != nil {
			continue
		}
		local, err := os.ReadFile(path)
		if err != nil || hasID(string(local), id) {
			continue
		}
		if line := lookUp(database, id, env); hasID(line, id) {
			standIns = append(standIns, StandIn{path, strings.TrimSuffix(string(local), "\n") + "\n" + line})
		}
	}
	return standIns
}

func hasID(table string, id int) bool {
	for line := range strings.Lines(table) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && fields[2] == strconv.Itoa(id) {
			return true
		}
	}
	return false
}

// lookUp returns the line for an id in the passwd or group database, or "" if there is none. It runs getent, since a
// static program can't ask the C library itself.
func lookUp(database string, id int, env []string) string {
	if !hasOtherSources(database) {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, program := range []string{"/usr/bin/getent", "/run/current-system/sw/bin/getent"} {
		cmd := exec.CommandContext(ctx, program, database, strconv.Itoa(id))
		cmd.Env = env
		if line, err := cmd.Output(); err == nil {
			return string(line)
		}
	}
	return ""
}

// hasOtherSources reports whether the system looks for a database anywhere but in its file.
func hasOtherSources(database string) bool {
	settings, _ := os.ReadFile("/etc/nsswitch.conf") // without it, there is only the file
	for line := range strings.Lines(string(settings)) {
		sources, found := strings.CutPrefix(line, database+":")
		if found && slices.ContainsFunc(strings.Fields(sources), isOtherSource) {
			return true
		}
	}
	return false
}

func isOtherSource(source string) bool {
	if source != "systemd" {
		return source != "files"
	}
	_, err := os.Stat("/run/systemd/userdb") // most systems name it, running or not
	return err == nil
}

package hostfiles

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
)

// SSHIncludes returns stand-ins for the files of root's that ssh's configuration includes. ssh refuses an included file
// that belongs neither to root nor to the user, and inside a sandbox root's files seem to belong to nobody. A stand-in
// has the same content, and belongs to the user.
func SSHIncludes(home string) []StandIn {
	if os.Geteuid() == 0 {
		return nil // every id keeps its meaning for root
	}
	s := &sshSearch{home: home, seen: map[string]bool{}}
	s.follow("/etc/ssh/ssh_config", "/etc/ssh", false)
	if home != "" {
		s.follow(home+"/.ssh/config", home+"/.ssh", true)
	}
	return s.found
}

type sshSearch struct {
	home  string
	seen  map[string]bool
	found []StandIn
}

const mostSSHFiles = 100

// follow reads one file of ssh's configuration, and then the files that it includes. Relative paths in it start at
// base. ownerMatters says whether ssh checks who owns this file.
func (s *sshSearch) follow(path, base string, ownerMatters bool) {
	if _, err := os.Stat(path); err != nil {
		return // as is usual, and quicker to find out so
	}
	path, err := filepath.EvalSymlinks(path)
	st := fsx.Probe(path)
	if err != nil || !st.IsRegular() || s.seen[path] || len(s.seen) == mostSSHFiles {
		return
	}
	s.seen[path] = true
	data, err := os.ReadFile(path)
	// A stand-in can be read wherever the file is, and one in home may be meant to be hidden.
	if err == nil && ownerMatters && st.UID == 0 && !(s.home != "" && fsx.Within(path, s.home)) {
		s.found = append(s.found, StandIn{path, string(data)})
	}
	for _, pattern := range includesIn(string(data)) {
		if rest, inHome := strings.CutPrefix(pattern, "~/"); inHome {
			pattern = s.home + "/" + rest
		} else if !filepath.IsAbs(pattern) {
			pattern = base + "/" + pattern
		}
		matches, _ := filepath.Glob(pattern) // ssh says what is wrong with it
		for _, match := range matches {
			s.follow(match, base, true)
		}
	}
}

func includesIn(config string) (patterns []string) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) }
	for line := range strings.Lines(config) {
		if words := strings.FieldsFunc(line, isSeparator); len(words) > 1 && strings.EqualFold(words[0], "include") {
			patterns = append(patterns, words[1:]...)
		}
	}
	return patterns
}

//go:build unix

package gitstate

import (
	"strings"

	"github.com/ws/ws/overlay"
)

// factMark, after a git directory, starts the path of a Virtual entry: a fact about
// the repository, wherever git stores it. No real file can have such a path. The names are:
//
//	refs/…         a ref's value
//	position       where HEAD is; see Position
//	HEAD, logs/…   in a reftable repository, what these files would hold in any other
const factMark = "/\x00"

const positionFact = "position"

// fact returns the entry for a fact that is one line, or with "" is not there.
func fact(dir, name, before, after string) overlay.Entry {
	return overlay.Entry{
		Path:   dir + factMark + name,
		Before: oneLine(before),
		After:  oneLine(after),
		Flags:  overlay.Virtual,
	}
}

func oneLine(value string) overlay.Version {
	if value == "" {
		return overlay.Version{}
	}
	return holding(value + "\n")
}

// holding returns a file with some content, or with "" no file.
func holding(content string) overlay.Version {
	if content == "" {
		return overlay.Version{}
	}
	return overlay.WithData(0o644, []byte(content))
}

// factName returns the git directory and the name of a fact. Both are "" for any other entry.
func factName(e overlay.Entry) (dir, name string) {
	if e.Flags&overlay.Virtual == 0 {
		return "", ""
	}
	dir, name, _ = strings.Cut(e.Path, factMark)
	return dir, name
}

// isRef reports whether a fact's name is that of a ref.
func isRef(name string) bool { return strings.HasPrefix(name, "refs/") }

// value reads a ref, or any small file that is one line.
func value(v overlay.Version) string {
	if !v.Mode.IsRegular() || v.Size > 4096 {
		return ""
	}
	data, _ := v.Read() // a damaged layer is reported when its files are planned
	return strings.TrimSpace(string(data))
}

// changed returns the entry for path, if there is one and it changes something.
func changed(entries []overlay.Entry, path string) *overlay.Entry {
	e := overlay.Find(entries, path)
	if e == nil || e.Unchanged() {
		return nil
	}
	return e
}

// Recorded returns the moves of refs that entries hold.
func Recorded(entries []overlay.Entry) *Resolution {
	res := &Resolution{}
	for i := range entries {
		e := &entries[i]
		dir, name := factName(*e)
		if (isRef(name) || name == "HEAD") && !e.Unchanged() {
			res.Refs = append(res.Refs, RefChange{dir, name, value(e.Before), value(e.After)})
		}
	}
	return res
}

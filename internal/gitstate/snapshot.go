//go:build unix

package gitstate

import (
	"bytes"
	"errors"

	"github.com/ws/ws/overlay"
)

// snapshot is the files of a workspace at one moment, by path.
type snapshot func(path string) overlay.Version

var errUnknown = errors.New("it is not known what the file held")

func readKnown(v overlay.Version) ([]byte, error) {
	if v.Unknown || v.Size > largestGitFile {
		return nil, errUnknown
	}
	return v.Read()
}

// largestGitFile bounds what is read into memory of a task's making.
const largestGitFile = 1 << 30

func (s snapshot) position(r Repo) (Position, error) {
	head, err := s.ref(r.Dir, "HEAD")
	if err != nil {
		return Position{}, err
	}
	return locate(head, func(name string) (string, error) { return s.ref(r.Common, name) })
}

func (s snapshot) ref(dir, name string) (string, error) {
	if s(dir + "/" + tablesList).Mode.Exists() {
		t, err := s.tables(dir)
		return t.refs[name], err
	}
	loose := s(dir + "/" + name)
	if loose.Unknown {
		return "", errUnknown
	}
	if loose.Mode.IsRegular() {
		return value(loose), nil
	}
	packed, err := readKnown(s(dir + "/packed-refs"))
	return packedRef(packed, name), err
}

// packedRef is parsePacked for one name.
func packedRef(packed []byte, name string) string {
	end := bytes.Index(packed, []byte(" "+name+"\n"))
	if end < 0 {
		return ""
	}
	start := bytes.LastIndexByte(packed[:end], '\n') + 1
	return string(packed[start:end])
}

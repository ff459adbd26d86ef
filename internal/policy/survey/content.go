package survey

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// version identifies one content of one file, since any write changes the ctime.
type version struct{ ino, ctime uint64 }

// Filter returns the regular files among paths that pass a test of their content. It remembers the files that failed,
// and tests them again only once they have changed. The test must depend only on the content and the search's Key.
func (s *Search) Filter(paths []string, test func(path string) bool) (passed []string) {
	file := s.file() + "-content"
	data, _ := os.ReadFile(file) // without the memo, every file is read
	known := make(map[version]bool, len(data)/16)
	for rest := data; len(rest) >= 16 && s.Memo != ""; rest = rest[16:] {
		known[version{binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])}] = true
	}
	settled := time.Now().Add(-20 * time.Millisecond).UnixNano()
	var rows []byte
	for i, st := range fsx.ProbeAll(paths) {
		v := version{st.Ino, uint64(st.Ctime)}
		switch {
		case !st.IsRegular():
		case !known[v] && test(paths[i]):
			passed = append(passed, paths[i])
		case latestChange(st) < settled:
			rows = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(rows, v.ino), v.ctime)
		}
	}
	if s.Memo != "" && string(rows) != string(data) {
		_ = os.WriteFile(file, rows, 0o600) // only speed depends on it, and a row that is torn matches no file
	}
	return passed
}

// latestChange returns the last instant at which a file may have changed and got the ctime that it has.
func latestChange(st fsx.Stat) int64 {
	if st.Ctime%int64(time.Second) == 0 {
		return st.Ctime + int64(2*time.Second) // a filesystem that counts in seconds
	}
	return st.Ctime
}

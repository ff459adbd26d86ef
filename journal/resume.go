package journal

import (
	"errors"

	"github.com/ws/ws/internal/base/fsx"
)

// Mark remembers how far a Log had got, so that Resume can open the log again without reading it.
type Mark struct {
	segment, attested int
	summary           struct{ end, size int }
	end               End
	file              fsx.Stat
}

// Mark returns the log's present position. If the log is in doubt, it returns the zero Mark, which Resume refuses.
func (l *Log) Mark() Mark {
	file, err := l.file.Stat()
	if err != nil || l.broken != nil || file.Size != int64(l.size) {
		return Mark{}
	}
	return Mark{l.segment, max(l.attested, l.synced), l.summary, l.end, file}
}

// errChanged means that the log has changed since a Mark was taken, and must be read again with Open.
var errChanged = errors.New("the journal has changed")

// Resume is like Open, for a caller that has already observed all the records up to a Mark. It reads no record. It
// fails if the log has changed in any way since the Mark, damage included, and the caller then uses Open.
func Resume(fs fsx.FS, dir string, from Mark, write bool, observe func(Record) error) (*Log, error) {
	next, err := fs.Lstat(segmentPath(dir, from.segment+1))
	if err != nil || next.Exists() {
		return nil, errChanged
	}
	l := &Log{
		fs:       fs,
		dir:      dir,
		observe:  observe,
		readOnly: !write,
		segment:  from.segment,
		size:     int(from.file.Size),
		attested: from.attested,
		summary:  from.summary,
		end:      from.end,
	}
	if err := l.openSegment(); err != nil {
		return nil, errChanged
	}
	// A record can't be added without changing the size, however coarse the clock.
	now, err := l.file.Stat()
	if err != nil || now.Ino != from.file.Ino || now.Size != from.file.Size || now.Ctime != from.file.Ctime {
		l.Close()
		return nil, errChanged
	}
	return l, nil
}

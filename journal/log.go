package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// ErrInDoubt means that a write failed and could not be taken back. The next Open settles whether the record is in the
// log.
var ErrInDoubt = errors.New("the journal's last record may or may not have been stored")

// Log is an open journal. It is not safe for concurrent use.
type Log struct {
	fs         fsx.FS
	dir        string
	segment    int // the number of the open segment
	file       fsx.File
	size       int // the bytes of good records in the open segment
	end        End
	observe    func(Record) error
	summary    struct{ end, size int } // where the latest summary record ends, and its length
	broken     error                   // once set, every write fails with this error
	synced     int                     // how many bytes of the segment this Log has made durable
	attested   int                     // how many bytes were known to be durable when this Log was opened
	nameSynced bool                    // this Log has synced the directory that names the segment
	readOnly   bool
	tornCopy   string
}

// ErrNeedsWriter means that the log must be created, or its torn tail cut, before it can be opened only for reading.
var ErrNeedsWriter = errors.New("the journal must first be opened for writing")

// Open opens the log in dir. It calls observe with the latest summary record and with each record after that one. The
// Log later calls observe with each record that is appended.
//
// With write, Open creates a missing log and cuts off a torn tail. The caller must make the name of dir itself durable.
// Without write, Open changes nothing, and returns ErrNeedsWriter if either is needed.
func Open(fs fsx.FS, dir string, write bool, observe func(Record) error) (*Log, error) {
	l := &Log{fs: fs, dir: dir, observe: observe, readOnly: !write}
	numbers, err := segments(l.fs, l.dir)
	if err != nil {
		return nil, err
	}
	if len(numbers) == 0 && l.readOnly {
		return nil, ErrNeedsWriter
	}
	if len(numbers) == 0 {
		return l, l.create()
	}
	l.segment = numbers[len(numbers)-1]
	err = l.openSegment()
	if errors.Is(err, unix.ENOENT) {
		return nil, missing(l.dir, l.segment+1)
	}
	if err != nil {
		return nil, err
	}
	if err := l.replay(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) path() string { return segmentPath(l.dir, l.segment) }

func (l *Log) openSegment() (err error) {
	access := unix.O_RDWR
	if l.readOnly {
		access = unix.O_RDONLY
	}
	l.file, err = l.fs.Open(l.path(), access)
	return err
}

func (l *Log) create() (err error) {
	if err := fsx.MkdirAll(l.fs, l.dir); err != nil {
		return err
	}
	l.segment = 1
	l.file, err = l.fs.Open(l.path(), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	return err
}

func (l *Log) replay() error {
	data, err := fsx.ReadFile(l.fs, l.path())
	if err != nil {
		return err
	}
	lines, length, err := split(l.path(), data)
	if err != nil {
		return err
	}
	first := max(len(lines)-1, 0)
	for first > 0 && !hasType(lines[first], TypeSummary) {
		first--
	}
	if l.segment > 1 && (len(lines) == 0 || !hasType(lines[first], TypeSummary)) {
		return &DamageError{l.path(), 0, "the segment does not start with a snapshot"}
	}
	for _, line := range lines[:first] {
		l.size += len(line)
	}
	for _, line := range lines[first:] {
		r, err := l.end.follow(l.path(), l.size, line)
		if err != nil {
			return err
		}
		if err := l.advance(r, line); err != nil {
			return err
		}
	}
	if len(lines) > 0 {
		l.attested, _ = syncedBefore(lines[len(lines)-1])
	}
	if length < len(data) {
		return l.cutTornTail(data)
	}
	return nil
}

func (l *Log) cutTornTail(data []byte) error {
	if l.readOnly {
		return ErrNeedsWriter
	}
	if hasSurvivors(data[l.size:]) {
		l.tornCopy = fmt.Sprintf("%s.torn-%d", l.path(), time.Now().UnixNano())
		if err := l.writeAtomically(l.tornCopy, data); err != nil {
			return err
		}
	}
	return l.cut()
}

// TornCopy returns the path of a copy of the open segment, if Open had to drop whole records that followed a tear.
// Otherwise it returns "".
func (l *Log) TornCopy() string { return l.tornCopy }

func (l *Log) advance(r Record, line []byte) error {
	l.size += len(line)
	if r.Type == TypeSummary {
		l.summary.end = l.size
		l.summary.size = len(line)
	}
	return l.observe(r)
}

// cut durably drops whatever follows the last good record.
func (l *Log) cut() error {
	if err := l.file.Truncate(int64(l.size)); err != nil {
		return err
	}
	return l.file.Sync()
}

// End returns the number and the hash of the last record.
func (l *Log) End() End { return l.end }

// Append adds a record without syncing it, so a power cut may still lose the record.
func (l *Log) Append(kind string, data json.RawMessage) error { return l.write(kind, data, false) }

// Commit adds a record, and makes the log durable up to and including that record. After any error but ErrInDoubt, the
// record is not in the log.
func (l *Log) Commit(kind string, data json.RawMessage) error { return l.write(kind, data, true) }

func (l *Log) next(kind string, data json.RawMessage, synced int) (Record, []byte, error) {
	r := Record{
		Version: version,
		Seq:     l.end.Seq + 1,
		Prev:    l.end.Hash,
		Time:    time.Now().UTC(),
		Type:    kind,
		Data:    data,
	}
	line, err := encode(r, synced)
	return r, line, err
}

func (l *Log) write(kind string, data json.RawMessage, durable bool) error {
	if l.broken != nil {
		return l.broken
	}
	r, line, err := l.next(kind, data, max(l.synced, l.attested))
	if err != nil {
		return err
	}
	_, err = l.file.WriteAt(line, int64(l.size))
	if err == nil && durable {
		err = l.syncTo(l.size + len(line))
	}
	if err != nil {
		if cutErr := l.cut(); cutErr != nil {
			l.broken = errors.Join(err, ErrInDoubt)
			return l.broken
		}
		return err
	}
	l.end = End{r.Seq, hashLine(line)}
	if err := l.advance(r, line); err != nil {
		l.broken = errors.Join(err, ErrInDoubt) // the record is in the log, but not in the caller's state
	}
	return l.broken
}

// Sync makes every record durable.
func (l *Log) Sync() error {
	if l.broken != nil {
		return l.broken
	}
	return l.syncTo(l.size)
}

func (l *Log) syncTo(size int) error {
	if l.synced < size {
		if err := l.file.Sync(); err != nil {
			return err
		}
	}
	// The segment's name may be new, and whoever made it may have died since.
	if !l.nameSynced {
		if err := fsx.Sync(l.fs, l.dir); err != nil {
			return err
		}
	}
	l.synced = size
	l.nameSynced = true
	return nil
}

// Close closes the open segment, without syncing it.
func (l *Log) Close() {
	if l.file != nil {
		l.file.Close()
	}
}

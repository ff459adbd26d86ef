package journal

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Open checksums the whole open segment, and decodes the records from its last summary record on. So these two sizes
// bound the cost of starting any command.
const (
	summaryEvery = 8 << 10
	segmentSize  = 128 << 10
	zipped       = ".gz"
)

func segmentPath(dir string, number int) string { return fmt.Sprintf("%s/%08d.log", dir, number) }

// missing returns the error for a log whose last segment is compressed, so that its open segment must have been lost.
func missing(dir string, number int) error {
	return &DamageError{segmentPath(dir, number), 0, "the open segment is missing"}
}

func segments(fsys fsx.FS, dir string) (numbers []int, _ error) {
	names, err := fsys.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		digits, ok := strings.CutSuffix(strings.TrimSuffix(name, zipped), ".log")
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), err
}

// readSegment returns a segment's content. It prefers the uncompressed file, which is removed only once the compressed
// file is durable.
func readSegment(fsys fsx.FS, dir string, number int) (path string, data []byte, err error) {
	path = segmentPath(dir, number)
	data, err = fsx.ReadFile(fsys, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return path, data, err
	}
	path += zipped
	data, err = fsx.ReadFile(fsys, path)
	if err != nil {
		return path, nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(reader)
	}
	if err != nil {
		return path, nil, &DamageError{path, 0, err.Error()}
	}
	return path, data, nil
}

// Summarize writes a summary record, if enough has been appended since the last one. If the open segment is full,
// Summarize signs and closes it, and the summary starts the next segment. The functions state and key are called only
// when their results are needed.
func (l *Log) Summarize(state func() (json.RawMessage, error), key func() (ed25519.PrivateKey, error)) error {
	if l.size-l.summary.end < max(summaryEvery, 2*l.summary.size) {
		return nil
	}
	data, err := state()
	if err != nil {
		return err
	}
	if l.size < max(segmentSize, 8*len(data)) {
		return l.Append(TypeSummary, data)
	}
	signer, err := key()
	if err != nil {
		return err
	}
	return l.rotate(data, signer)
}

func (l *Log) rotate(state json.RawMessage, key ed25519.PrivateKey) error {
	if err := l.Sign(key); err != nil {
		return err
	}
	if err := l.Sync(); err != nil {
		return err
	}
	r, line, err := l.next(TypeSummary, state, 0)
	if err != nil {
		return err
	}
	closed := l.path()
	if err := l.writeAtomically(segmentPath(l.dir, l.segment+1), line); err != nil {
		l.broken = err // the new segment may exist, so this one must not grow
		return err
	}
	l.Close()
	l.segment++
	l.size = 0
	l.synced = 0
	l.attested = 0
	l.end = End{r.Seq, hashLine(line)}
	l.file, l.broken = l.fs.Open(l.path(), unix.O_RDWR)
	if l.broken != nil {
		return l.broken
	}
	if err := l.advance(r, line); err != nil {
		return err
	}
	return l.compress(closed)
}

// writeAtomically writes a file durably, so that a crash leaves either the whole file or none of it.
func (l *Log) writeAtomically(path string, data []byte) error {
	if err := fsx.WriteFile(l.fs, l.dir+"/new", data, true); err != nil {
		return err
	}
	if err := l.fs.Rename(l.dir+"/new", path, 0); err != nil {
		return err
	}
	return fsx.Sync(l.fs, l.dir)
}

func (l *Log) compress(path string) error {
	data, err := fsx.ReadFile(l.fs, path)
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(data) // a bytes.Buffer takes anything
	writer.Close()
	if err := l.writeAtomically(path+zipped, packed.Bytes()); err != nil {
		return err
	}
	return l.fs.Remove(path)
}

// Scan visits the records from number since on, oldest first. If any kinds are given, it visits only the records of
// those types.
func (l *Log) Scan(since int64, visit func(Record) error, kinds ...string) error {
	numbers, err := segments(l.fs, l.dir)
	if err != nil {
		return err
	}
	var lines [][]byte
	next := l.end.Seq + 1
	for _, number := range slices.Backward(numbers) {
		found, first, err := l.readLines(number)
		if err != nil {
			return err
		}
		if l.end.Seq != 0 && first.Seq+int64(len(found)) != next {
			reason := fmt.Sprintf("records before number %d are missing", next)
			return &DamageError{segmentPath(l.dir, number), 0, reason}
		}
		next = first.Seq
		tooOld := min(max(since-first.Seq, 0), int64(len(found)))
		found = found[tooOld:]
		if len(kinds) > 0 {
			found = slices.DeleteFunc(found, func(line []byte) bool {
				return !slices.ContainsFunc(kinds, func(kind string) bool { return hasType(line, kind) })
			})
		}
		lines = append(found, lines...)
		if first.Seq != 0 && first.Seq <= since {
			break
		}
	}
	for _, line := range lines {
		r, err := decode(line)
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) readLines(number int) (lines [][]byte, first Record, err error) {
	path, data, err := readSegment(l.fs, l.dir, number)
	if err == nil {
		lines, _, err = split(path, data)
	}
	if err == nil && len(lines) > 0 {
		first, err = decode(lines[0])
	}
	return lines, first, err
}

// Oldest returns the number of the first record that has not expired, or 0 if the log is empty.
func (l *Log) Oldest() (int64, error) {
	numbers, err := segments(l.fs, l.dir)
	if err != nil || len(numbers) == 0 {
		return 0, err
	}
	_, first, err := l.readLines(numbers[0])
	return first.Seq, err
}

// Expire deletes the closed segments whose records are all older than the time before, and all numbered below keep. The
// rest of the log still passes Verify.
func (l *Log) Expire(before time.Time, keep int64) error {
	// The segment that takes over may be one that a killed process left unsynced.
	if err := l.Sync(); err != nil {
		return err
	}
	numbers, err := segments(l.fs, l.dir)
	for i := 0; err == nil && i+1 < len(numbers); i++ {
		var next Record
		_, next, err = l.readLines(numbers[i+1])
		if err != nil || next.Seq > keep || !next.Time.Before(before) {
			break
		}
		path := segmentPath(l.dir, numbers[i])
		err = errors.Join(fsx.RemoveAll(l.fs, path), fsx.RemoveAll(l.fs, path+zipped), fsx.Sync(l.fs, l.dir))
	}
	return err
}

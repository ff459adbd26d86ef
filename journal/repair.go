package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// Repair makes a damaged log usable again, by cutting the open segment where the damage starts. It returns the path of
// a copy of the segment as it was, or "" if there was no damage.
func Repair(fsys fsx.FS, dir string) (saved string, _ error) {
	log, err := Open(fsys, dir, true, func(Record) error { return nil })
	damage, ok := errors.AsType[*DamageError](err)
	if !ok {
		if err == nil {
			log.Close()
		}
		return "", err
	}
	data, err := fsx.ReadFile(fsys, damage.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	log = &Log{fs: fsys, dir: dir}
	saved = fmt.Sprintf("%s.damaged-%d", damage.File, time.Now().UnixNano())
	if err := log.writeAtomically(saved, data); err != nil {
		return "", err
	}
	if damage.Offset > 0 || damage.File == segmentPath(dir, 1) {
		return saved, log.writeAtomically(damage.File, data[:damage.Offset])
	}
	return saved, log.reopenBefore(damage.File)
}

// reopenBefore deletes the segment at path, which is useless without its summary record, and makes the segment before
// it the open one. If that segment has expired, the log starts anew.
func (l *Log) reopenBefore(path string) error {
	numbers, err := segments(l.fs, l.dir)
	if err != nil {
		return err
	}
	l.segment = 1
	for _, number := range numbers {
		if segmentPath(l.dir, number) != path {
			l.segment = number
		}
	}
	_, data, err := readSegment(l.fs, l.dir, l.segment)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.writeAtomically(l.path(), data); err != nil {
		return err
	}
	if err := fsx.RemoveAll(l.fs, path); err != nil {
		return err
	}
	return fsx.Sync(l.fs, l.dir)
}

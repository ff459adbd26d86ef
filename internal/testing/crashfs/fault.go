package crashfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Op is one call on the filesystem or on a file.
type Op struct {
	Name, Path string
	Writes     bool // it changes what is seen or what is stored
}

func (op Op) String() string { return op.Name + " " + op.Path }

// Crash is the filesystem as a kill would have left it just before Op.
// FS.PowerCut says what a power cut would have.
type Crash struct {
	Op Op
	FS *FS
}

// Crashes calls run, and returns a Crash for each of its operations and a last
// one for its end. Reads are left out: a crash there is one at the next write.
func (f *FS) Crashes(run func()) (all []Crash) {
	var mu sync.Mutex
	inner := f.Before
	f.Before = func(op Op) error {
		if op.Writes {
			mu.Lock()
			all = append(all, Crash{op, f.Clone()})
			mu.Unlock()
		}
		if inner != nil {
			return inner(op)
		}
		return nil
	}
	run()
	f.Before = inner
	return append(all, Crash{Op{Name: "the end"}, f.Clone()})
}

// Fault is an error to inject.
type Fault struct {
	Errno   unix.Errno // ENOSPC spares reads, and doesn't count them
	At      int        // the operation that fails, from 0
	ForGood bool       // all later ones fail too
}

// Inject sets Before to cause the fault. hit says whether it has come to that.
func (f *FS) Inject(fault Fault) (hit func() bool) {
	var count atomic.Int64
	f.Before = func(op Op) error {
		if fault.Errno == unix.ENOSPC && !op.Writes {
			return nil
		}
		if n := int(count.Add(1)) - 1; n == fault.At || n > fault.At && fault.ForGood {
			return fault.Errno
		}
		return nil
	}
	return func() bool { return int(count.Load()) > fault.At }
}

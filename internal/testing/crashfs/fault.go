package crashfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Op is one call on the filesystem or on a file.
type Op struct {
	Name, Path string
	Writes     bool // the call changes what is seen or what is stored
}

// String returns the name of the call and its path.
func (op Op) String() string { return op.Name + " " + op.Path }

// Crash is the filesystem as a kill just before Op would have left it. Call FS.PowerCut on it to get what a power cut
// at the same moment might have left.
type Crash struct {
	Op Op
	FS *FS
}

// Crashes calls run, and returns a Crash for each operation of run that writes, and a last Crash for its end. Reads are
// left out, since a crash at a read leaves the same as a crash at the next write.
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

// Fault describes an error for Inject to cause.
type Fault struct {
	Errno   unix.Errno // with ENOSPC, reads neither fail nor count
	At      int        // the number of the operation that fails, from 0
	ForGood bool       // all later operations fail too
}

// Inject sets Before to cause the fault. The function hit reports whether the failing operation has been reached.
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

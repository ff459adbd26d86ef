//go:build unix && !linux

package fsx

import "errors"

// This system has no Disk, so every call fails. These stubs let the packages that reach files only through fsx build
// here, and work on any other FS.

// These stand for the flags that only Linux defines.
const (
	PathOnly  = 1 << 30
	NoReplace = 1
	Exchange  = 2
)

// Disk is the real filesystem.
var Disk disk

type disk struct{}

func (disk) Lstat(string) (Stat, error)              { return Stat{}, errors.ErrUnsupported }
func (disk) ReadDir(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (disk) Open(string, int) (File, error)          { return nil, errors.ErrUnsupported }
func (disk) Make(string, Mode, string, uint64) error { return errors.ErrUnsupported }
func (disk) Rename(string, string, uint) error       { return errors.ErrUnsupported }
func (disk) Remove(string) error                     { return errors.ErrUnsupported }
func (disk) Chmod(string, Mode) error                { return errors.ErrUnsupported }
func (disk) SyncAll(string) error                    { return errors.ErrUnsupported }

func Probe(string) Stat                { return Stat{} }
func ProbeAll(paths []string) []Stat   { return make([]Stat, len(paths)) }
func List(string) ([]Child, error)     { return nil, errors.ErrUnsupported }
func Readlink(string) (string, error)  { return "", errors.ErrUnsupported }
func HardLink(string, string) error    { return errors.ErrUnsupported }
func CanClone(string, string) bool     { return false }
func Descriptor(File) int              { return -1 }
func Borrow(int) File                  { return nil }
func StatAt(int, string) (Stat, error) { return Stat{}, errors.ErrUnsupported }
func PathOf(File) string               { return "" }

func Held(string) bool     { return true }
func setMarker(int, int16) {}

func WaitForTick(int64, ...string) {}
func FileClock() int64             { return 0 }
func MountID(string) uint64        { return 0 }
func Private(string)               {}

func open(string, int) (int, error) { return -1, errors.ErrUnsupported }

// KeepsInodes reports whether a directory keeps its inode and birth time. Only on Linux is that known.
func KeepsInodes(string) bool { return false }

// IsFUSE reports whether a path is on a FUSE filesystem. Only on Linux is that known.
func IsFUSE(string) bool { return false }

func ProbeIn(_ string, names []string, visit func(int, Stat)) {
	for i := range names {
		visit(i, Stat{})
	}
}

type Neighbours struct{ disk }

func (*Neighbours) Close() {}

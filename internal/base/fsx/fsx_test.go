//go:build linux

package fsx_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestNoCallFollowsALink(t *testing.T) {
	dir := testenv.Dir(t, "")
	must(t,
		os.Mkdir(dir+"/real", 0o755),
		os.WriteFile(dir+"/real/f", []byte("kept"), 0o644),
		os.Symlink("real", dir+"/link"))
	through := dir + "/link/f"
	_, readErr := fsx.ReadFile(fsx.Disk, through)
	for call, err := range map[string]error{
		"read":   readErr,
		"write":  fsx.WriteFile(fsx.Disk, through, nil, false),
		"chmod":  fsx.Disk.Chmod(through, 0),
		"remove": fsx.Disk.Remove(through),
		"rename": fsx.Disk.Rename(through, dir+"/out", 0),
		"make":   fsx.Disk.Make(dir+"/link/new", fsx.Dir, "", 0),
	} {
		if err == nil {
			t.Errorf("%s went through the link", call)
		}
	}
	if fsx.Probe(through).Exists() {
		t.Error("the file is found through the link")
	}
	must(t, fsx.RemoveAll(fsx.Disk, dir+"/link"))
	if data, _ := os.ReadFile(dir + "/real/f"); string(data) != "kept" {
		t.Errorf("the file now holds %q", data)
	}
}

func TestAWalkKeepsADirectoryWithItsEntries(t *testing.T) {
	dir := testenv.Dir(t, "")
	must(t, os.MkdirAll(dir+"/a/b", 0o755), os.Mkdir(dir+"/a.b", 0o755), os.Mkdir(dir+"/a-", 0o755))
	var visited []string
	must(t, fsx.Walk(dir, func(path string, _ fsx.Stat) bool {
		visited = append(visited, path[len(dir):])
		return true
	}))
	want := []string{"/a", "/a/b", "/a-", "/a.b"}
	if !slices.Equal(visited, want) || !slices.IsSortedFunc(visited, fsx.Compare) {
		t.Errorf("got %q", visited)
	}
}

func TestReadOnlyTreesCanBeRemoved(t *testing.T) {
	dir := testenv.Dir(t, "") + "/top"
	must(t, os.MkdirAll(dir+"/a/b", 0o755), os.Chmod(dir+"/a", 0), os.Chmod(dir, 0o500), fsx.RemoveAll(fsx.Disk, dir))
	if fsx.Probe(dir).Exists() {
		t.Error("it is still there")
	}
}

func TestACopyKeepsHolesAndHashesAsItsBytesDo(t *testing.T) {
	dir := testenv.Dir(t, "")
	content := make([]byte, 8<<20)
	copy(content[3<<20:], "middle")
	target, err := fsx.Disk.Open(dir+"/copy", os.O_WRONLY|os.O_CREATE)
	must(t, err)
	defer target.Close()
	size := int64(len(content))
	hash, err := fsx.Stream(target, bytes.NewReader(content), size)
	must(t, err)
	copied, err := os.ReadFile(dir + "/copy")
	must(t, err)
	if used := fsx.Probe(dir + "/copy").Used; !bytes.Equal(copied, content) || used > 1<<20 {
		t.Errorf("the copy differs, or takes %d bytes", used)
	}
	var again, tooLong fsx.Hash
	must(t, fsx.Source{Rel: dir + "/copy"}.Use(fsx.Disk, size, func(r io.ReaderAt) (err error) {
		again, _ = fsx.Stream(nil, r, size)
		tooLong, err = fsx.Stream(nil, r, size+1)
		return err
	}))
	if hash != fsx.HashBytes(content) || again != hash || tooLong == fsx.HashBytes(append(content, 0)) {
		t.Errorf("the hashes are %x, %x and %x", hash, again, tooLong)
	}
}

func TestGivingUpOnALockLeavesItFree(t *testing.T) {
	path := testenv.Dir(t, "") + "/lock"
	open := func() *fsx.Lock {
		lock, err := fsx.OpenLock(path)
		must(t, err)
		return lock
	}
	patient := func() error { return nil }
	holder := open()
	must(t, holder.Wait(t.Context(), fsx.Exclusive, patient))
	if !fsx.Held(path) || holder.SuspendedHolder() != 0 {
		t.Error("it is not held by a running process")
	}
	if err := open().Wait(t.Context(), fsx.Exclusive, func() error { return io.EOF }); err != io.EOF {
		t.Errorf("giving up returned %v", err)
	}
	holder.Release()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	last := open()
	must(t, last.Wait(ctx, fsx.Exclusive, patient))
	last.Release()
}

func TestHeldNeverMakesTryFail(t *testing.T) {
	path := testenv.Dir(t, "") + "/lock"
	ctx, stop := context.WithCancel(t.Context())
	var asker sync.WaitGroup
	asker.Go(func() {
		for ctx.Err() == nil {
			fsx.Held(path)
		}
	})
	defer asker.Wait()
	defer stop()
	for range 2000 {
		lock, err := fsx.OpenLock(path)
		must(t, err)
		if !lock.Try() {
			t.Fatal("asking took the lock")
		}
		lock.Release()
	}
}

func TestHeldLastsAsLongAsTheLock(t *testing.T) {
	takers := map[string]func(*fsx.Lock) error{
		"this ws":     (*fsx.Lock).Share,
		"an older ws": func(lock *fsx.Lock) error { return unix.Flock(lock.Fd, unix.LOCK_SH) },
	}
	for name, take := range takers {
		path := testenv.Dir(t, "") + "/lock"
		lock, err := fsx.OpenLock(path)
		must(t, err)
		must(t, take(lock))
		inherited, err := unix.Dup(lock.Fd)
		must(t, err)
		lock.Close()
		if !fsx.Held(path) {
			t.Errorf("%s: the inherited descriptor does not count", name)
		}
		unix.Close(inherited)
		if fsx.Held(path) {
			t.Errorf("%s: the lock outlasts its last holder", name)
		}
	}
}

func TestParallelDoesEachOnce(t *testing.T) {
	for _, n := range []int{0, 1, 32, 33, 1000} {
		counts := make([]int, n)
		must(t, fsx.Parallel(n, func(i int) error {
			counts[i]++
			return nil
		}))
		if slices.ContainsFunc(counts, func(count int) bool { return count != 1 }) {
			t.Errorf("of %d: %v", n, counts)
		}
	}
	if err := fsx.Parallel(1000, func(int) error { return io.EOF }); err != io.EOF {
		t.Errorf("got %v", err)
	}
}

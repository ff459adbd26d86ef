//go:build linux

package inuse

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ws/ws/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func create(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	if err := os.WriteFile(path, []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestOnlyWritersCount(t *testing.T) {
	dir := testenv.Dir(t, "")
	create(t, dir+"/written", os.O_WRONLY)
	create(t, dir+"/read", os.O_RDONLY)
	create(t, dir+"/closed", os.O_RDWR).Close()
	mapped := create(t, dir+"/mapped", os.O_RDWR)
	memory, err := unix.Mmap(int(mapped.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(memory)
	mapped.Close()

	got := Writers([]string{dir + "/written", dir + "/read", dir + "/closed", dir + "/mapped", dir + "/absent"})
	named := strings.HasSuffix(got[dir+"/written"], fmt.Sprintf("(process %d)", os.Getpid()))
	if len(got) != 2 || !named || got[dir+"/mapped"] == "" {
		t.Errorf("got %q", got)
	}
}

//go:build linux

package fsx_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
)

func TestTheFileClockAdvancesWhereTheKernelHasExactTimes(t *testing.T) {
	var name unix.Utsname
	var major, minor int
	must(t, unix.Uname(&name))
	_, err := fmt.Sscanf(string(name.Release[:]), "%d.%d", &major, &minor)
	must(t, err)
	hasExactTimes := major > 6 || major == 6 && minor >= 13
	advanced := false
	for range 20 { // a tick can come in between
		instant := time.Now().UnixNano()
		advanced = advanced || fsx.AdvanceFileClock("/dev/shm") > instant
	}
	if hasExactTimes && !advanced {
		t.Error("every run would wait for a tick")
	}
}

// A new file has never been looked at, and so gets the coarsest time that the kernel gives.
func TestAChangeAfterTheTickIsLaterThanTheInstant(t *testing.T) {
	dir := testenv.Dir(t, "")
	cases := map[string][]string{"known": {dir}, "any": nil, "other": {dir, "/proc"}, "gone": {dir + "/gone"}}
	for name, dirs := range cases {
		for i := range 20 {
			instant := time.Now().UnixNano()
			fsx.WaitForTick(instant, dirs...)
			if name != "known" && fsx.FileClock() <= instant {
				t.Fatalf("%s: it did not wait for the clock", name)
			}
			path := fmt.Sprint(dir, "/", name, i)
			must(t, os.WriteFile(path, nil, 0o644))
			if st := fsx.Probe(path); st.Ctime <= instant {
				t.Fatalf("%s: the file is from %d ns before", name, instant-st.Ctime)
			}
		}
	}
}

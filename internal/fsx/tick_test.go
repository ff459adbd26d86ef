//go:build linux

package fsx_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/testenv"
)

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

package proc

import (
	"os"
	"testing"
	"time"
)

func TestAProcessNameCanLookLikeFields(t *testing.T) {
	const stat = "7 (a) R 1 (b) T 3 7 7 0 -1 0 0 0 0 0 1 2 3 4 20 0 5 0 0 0 6 0\n"
	want := Process{7, 3, Stopped, 5, 6 * int64(os.Getpagesize()), 100 * time.Millisecond}
	if got, ok := parseStat(7, stat); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, ok := parseStat(7, ""); ok || got.State != Gone {
		t.Errorf("an empty file gave %+v", got)
	}
}

package session

import (
	"testing"
	"time"

	"github.com/ws/ws/internal/state/project/projecttest"
)

func TestAMemoCheckFromBeforeTheRunsStartIsMadeAgain(t *testing.T) {
	w := projecttest.New(t)
	var check memoCheck
	defer check.stop()
	check.begin(t.Context(), w.Workspace)
	start := time.Now().Add(time.Nanosecond) // as after a wait for an apply
	check.renew(t.Context(), w.Workspace, start)
	if check.began.Before(start) {
		t.Errorf("it began %v before the run", start.Sub(check.began))
	}
}

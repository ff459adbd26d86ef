package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestTheKindSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("outer: %w", New(Conflict, "inner: %w", fs.ErrExist).Next("try %s", "this"))
	if !errors.Is(err, Conflict) || errors.Is(err, Usage) || !errors.Is(err, fs.ErrExist) {
		t.Errorf("%v is of the wrong kinds", err)
	}
	found := From(err)
	if found.Code != Conflict || found.Hint != "try this" || found.Error() != err.Error() {
		t.Errorf("got %+v", found)
	}
}

func TestUsualCausesGetAHint(t *testing.T) {
	for cause, want := range map[error]string{
		syscall.ENOSPC:      "free some space",
		fs.ErrPermission:    "writable",
		syscall.EIO:         "the disk reported",
		errors.New("other"): "ws doctor",
	} {
		found := From(fmt.Errorf("writing: %w", cause))
		if found.Code != Failed || !strings.Contains(found.Hint, want) {
			t.Errorf("%v: got %+v", cause, found)
		}
	}
}

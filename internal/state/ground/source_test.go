//go:build linux

package ground

import (
	"context"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/testenv"
)

// Lock.Wait closes the descriptor once its blocked call returns. Closing it earlier too would free the number for
// another file, which Wait would then unlock and close.
func TestGivingUpOnALockLeavesItsDescriptorToWait(t *testing.T) {
	file := testenv.Dir(t, "") + "/lock"
	holder, err := waitForLock(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Release()
	next, _ := unix.Dup(holder.Fd) // the lowest free number, which the waiter will get
	unix.Close(next)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := waitForLock(ended, file); err == nil {
		t.Fatal("two had the lock at once")
	}
	if st, err := fsx.StatAt(next, ""); err != nil || st.Ino != fsx.Probe(file).Ino {
		t.Errorf("the descriptor was closed under the blocked call: %v", err)
	}
}

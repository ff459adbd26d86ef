//go:build linux

package seccomp

import "golang.org/x/sys/unix"

// Each process of runsc asks which kinds of membarrier(2) the kernel has, and registers for the private kind if it can.
// Registering waits for a grace period of the kernel's, of 10 ms or more, and three such processes start one after
// another. Only gVisor's KVM platform uses that kind, so runsc is told that the kernel lacks it.

// Commands of membarrier(2).
const (
	barrierQuery           = 0
	barrierPrivate         = 1 << 3
	barrierRegisterPrivate = 1 << 4
)

// reportBarrierQueries reports the call that asks for the kinds of barrier.
func (p program) reportBarrierQueries() program {
	queries := program{}.load(dataArg0).on(unix.SECCOMP_RET_USER_NOTIF, barrierQuery).answer(unix.SECCOMP_RET_ALLOW)
	return p.when(unix.BPF_JEQ, unix.SYS_MEMBARRIER, queries)
}

func answerBarrierQuery(n notification) verdict {
	kinds, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, barrierQuery, 0, 0)
	if errno != 0 {
		return verdict{id: n.id, errno: -int32(errno)}
	}
	return verdict{id: n.id, value: int64(kinds &^ (barrierPrivate | barrierRegisterPrivate))}
}

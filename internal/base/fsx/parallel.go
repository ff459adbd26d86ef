package fsx

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Parallel calls do for each i from 0 to n-1, on several cores, and stops at the first error. If n is small, the calls
// are made in order on the caller's goroutine.
func Parallel(n int, do func(i int) error) error {
	const (
		batch      = 32
		maxWorkers = 8
	)
	var (
		next    atomic.Int64
		failure atomic.Pointer[error]
		others  sync.WaitGroup
	)
	work := func() {
		for failure.Load() == nil {
			end := int(next.Add(batch))
			for i := end - batch; i < min(end, n); i++ {
				if err := do(i); err != nil {
					failure.CompareAndSwap(nil, &err)
					return
				}
			}
			if end >= n {
				return
			}
		}
	}
	batches := (n + batch - 1) / batch
	workers := min(runtime.GOMAXPROCS(0), maxWorkers, batches)
	for range workers - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

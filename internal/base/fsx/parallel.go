package fsx

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Parallel calls do for each i from 0 to n-1, on several cores, and stops at the first error. If n is small, the calls
// are made in order on the caller's goroutine.
func Parallel(n int, do func(i int) error) error {
	return InBatches(n, func(start, end int) error {
		for i := start; i < end; i++ {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	})
}

// InBatches is Parallel for calls that can share something, such as an open directory. Each call of do gets a few
// consecutive numbers, from start to end-1.
func InBatches(n int, do func(start, end int) error) error {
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
			if end-batch >= n {
				return
			}
			if err := do(end-batch, min(end, n)); err != nil {
				failure.CompareAndSwap(nil, &err)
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

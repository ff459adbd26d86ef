package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// usualMemory is what the heap may grow to before collecting becomes eager.
const usualMemory = 200 << 20

// tuneCollector makes Go's collector lazy for small commands, most of which end
// before collecting would pay, and has large ones trade time for memory.
func tuneCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(usualMemory)
	afterNextCollection()
}

// afterNextCollection keeps the limit a quarter above the memory that is in use. A
// fixed one would have the collector run without pause once the work outgrew it.
func afterNextCollection() {
	garbage := new([64]byte)
	runtime.AddCleanup(garbage, func(struct{}) {
		inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(inUse)
		debug.SetMemoryLimit(max(usualMemory, int64(inUse[0].Value.Uint64())*5/4))
		afterNextCollection()
	}, struct{}{})
}
